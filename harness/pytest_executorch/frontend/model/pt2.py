"""Reads a .pt2 as data. Left to itself, torch unpickles and evaluates what the file holds."""

import io
import json
import math
import re
import zipfile
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import torch
from torch._export.serde import schema, serialize

from ...errors import ConfigError
from ...pte.archives import BoundedZip
from ...pte.containers import MAX_FILE_BYTES, read_file
from ..graph.allowed_operators import is_allowed_in_model
from ..graph.structure import names_a_module, texts_of

# What each member is, in today's layout and in the one that torch 2.7 wrote.
_MEMBER = re.compile(
    r"(?P<graph>[^/]+/models/\w+\.json|serialized_exported_program\.json)"
    r"|(?P<payloads>[^/]+/data/(weights|constants)/\w+_config\.json)"
    r"|(?P<pickle>[^/]+/data/(weights|constants|sample_inputs)/\w+\.pt|serialized_\w+\.pt)"
    r"|(?P<unused>([^/]+/extra|extra_files)/.*)"
    r"|[^/]+/data/(weights/weight|constants/tensor)_\d+"
    r"|([^/]+/)?(archive_format|archive_version|byteorder|version|\.data/\w+|\.\w+)"
)
_FUNCTIONS = re.compile(
    r"_operator\.(getitem|add|sub|mul|truediv|floordiv|mod|pow|neg|pos|abs|[lr]shift|and_|or_|xor"
    r"|eq|ne|[lg][te])|math\.(ceil|floor|trunc)|torch\._?sym_[a-z]+"
    r"|torch\.ops\.higher_order\.(cond|while_loop|map_impl|scan|associative_scan|out_dtype"
    r"|wrap_with_set_grad_enabled|wrap_with_autocast|auto_functionalized(_v2)?)"
)
# SymPy evaluates a size as Python, and any string in it too.
_SIZE = re.compile(
    r"(Symbol\('[a-z]+\d+'|Float\('[-+.\de]+'|[-+*/<>=(), ]|\b([a-z]{1,3}\d+|\d+|True|False|true"
    r"|false|oo|int_oo|positive|nonnegative|integer|real|precision|Integer|Rational|Add|Mul|Pow|Max"
    r"|Min|Abs|And|Or|Not|Eq|Ne|Equality|Unequality|(Strict)?(Less|Greater)Than|Piecewise|floor"
    r"|ceiling|ExprCondPair|(Python)?Mod|(Floor|Clean|Ceil|FloatTrue|IntTrue)Div|ModularIndexing"
    r"|(Ceil|Floor|Trunc|Round)ToInt|(Trunc)?ToFloat|RoundDecimal|[LR]Shift|PowByNatural|FloatPow"
    r"|Where|Identity|IsNonOverlappingAndDenseIndicator)\b)*",
    re.ASCII,
)
# Torch pastes names into Python source: these as they are, and the others between quotes.
_IDENTIFIERS = ("name", "as_name", "forward_arg_names")
_LEAVES_QUOTES = re.compile(r"""['"\\\x00-\x1f]|(^|\.)__\w+__$|\.__\w+__\.""")


class _NotData(Exception):
    """What the file holds that would run."""


def as_data(path: Path) -> io.BytesIO:
    """A new archive of only what was examined, so that torch's own zip reader finds no more."""
    clean = io.BytesIO()
    try:
        with BoundedZip(io.BytesIO(read_file(path))) as given, zipfile.ZipFile(clean, "w") as made:
            for name in dict.fromkeys(n for n in given.namelist() if not n.endswith("/")):
                if not (member := _MEMBER.fullmatch(name)):
                    raise _NotData(f"the pickle or code {name!r:.100}")
                if not member["unused"]:
                    made.writestr(name, _examined(member, given.unpack(name)))
    except _NotData as found:
        raise ConfigError(
            f"{path} is refused, since it holds {found}, which could run code. If you trust the "
            "file, load it with torch.export.load, and give the result to hil.check."
        ) from None
    except ConfigError:
        raise
    except Exception as error:  # Torch's parser raises nearly anything.
        raise ConfigError(f"cannot read {path} as an exported model: {error!s:.200}") from None
    clean.seek(0)
    return clean


def _examined(member: re.Match[str], content: bytes) -> bytes:
    if member["graph"]:
        # Guards are Python source. The harness checks inputs by itself.
        content = json.dumps(json.loads(content) | {"guards_code": []}).encode()
        _examine(serialize._bytes_to_dataclass(schema.ExportedProgram, content))
    elif member["payloads"]:
        _examine(payloads := serialize._bytes_to_dataclass(schema.PayloadConfig, content))
        for name, one in payloads.config.items():
            if one.use_pickle or not re.fullmatch(r"(weight|tensor)_\d+", one.path_name):
                raise _NotData(f"a pickle for {name!r:.100}")
        _require_size(sum(_claimed_bytes(one.tensor_meta) for one in payloads.config.values()))
    elif member["pickle"] and content:
        BoundedZip(io.BytesIO(content))
        try:  # Torch tries this too, but goes on to run whatever it refuses.
            loaded = torch.load(io.BytesIO(content), weights_only=True)
        except Exception:
            raise _NotData(f"a pickle of more than tensors in {member[0]!r:.100}") from None
        leaves = torch.utils._pytree.tree_leaves(loaded)
        _require_size(sum(one.nbytes for one in leaves if isinstance(one, torch.Tensor)))
    return content


def _examine(value: Any, fields: tuple[str, ...] = ()) -> None:
    """Every text, by the fields that lead to it. Torch does not hold a field to its type."""
    if isinstance(value, schema.TensorMeta):
        _require_size(_claimed_bytes(value))
    if is_dataclass(value):
        for field, part in vars(value).items():
            _examine(part, (*fields[-2:], field))
    elif isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            _examine(part, fields)
    elif isinstance(value, str) and not _is_inert(value, fields):
        if fields[-1] in ("target", "as_operator"):
            raise _NotData(f"a call of {value!r:.100}, no model's operator nor one you registered")
        raise _NotData(f"the text {value!r:.100}")


def _is_inert(text: str, fields: tuple[str, ...]) -> bool:
    match fields:
        case (*_, "metadata") | ("inputs", "arg", "as_string" | "as_strings"):
            return True
        case (*_, "target" | "as_operator"):
            operator = text.removeprefix("torch.ops.").replace(".", "::", 1)
            is_operator = text.startswith("torch.ops.") and is_allowed_in_model(operator)
            return is_operator or bool(_FUNCTIONS.fullmatch(text))
        case (*_, "expr_str"):
            return bool(_SIZE.fullmatch(text))
        case (*_, "in_spec" | "out_spec"):
            return not (names_a_module(text) or any(map(_LEAVES_QUOTES.search, texts_of(text))))
    if fields[-1] in _IDENTIFIERS:
        return not text or text.isidentifier()
    return not _LEAVES_QUOTES.search(text)


def _claimed_bytes(meta: Any) -> int:
    sizes = (size if size.type == "as_int" else size.value.hint for size in meta.sizes)
    elements = math.prod(abs(int(size.value)) for size in sizes if size is not None)
    return elements * serialize.deserialize_scalar_type(meta.dtype).itemsize


def _require_size(claimed: int) -> None:
    if claimed > MAX_FILE_BYTES:
        raise ValueError(f"it claims {claimed:,} bytes, over the limit of {MAX_FILE_BYTES:,}")
