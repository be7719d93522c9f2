"""Names a file that was given in place of a program."""

import re

EXPORTED_MODEL = rb"archive_format|serialized_exported_program"  # Members of its zip file.

_ZIP_DIRECTORY_BYTES = 1 << 16

_BY_START = {
    rb"\Z": "empty",
    rb".{4}FT\d\d": "a .ptd, which holds only weights; give it as data beside its .pte",
    rb".{4}TFL3": "a TensorFlow Lite model",
    rb".{4}ET(?!12)\d\d": "in a format that no supported ExecuTorch release writes",
    rb".{4}BP\d\d": "a .bpte in a format that no supported ExecuTorch release writes",
    rb"(.{4}){1,2}ED\d\d": "an ETDump, which holds a profile",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]": "an ONNX model",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": "a web page; download the raw file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x7fELF": "an ELF file",
    rb"\x1f\x8b|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh\d": "compressed; unpack it first",
    rb".{4}\0{4}\{\"": "a safetensors file, which holds only weights",
    rb"PK(\x03\x04|\x05\x06)": "a zip archive",
}
_BY_ZIP_MEMBER = {
    EXPORTED_MODEL: "an exported model, which hil.check compiles if its name ends in .pt2",
    rb"bundle\.json": "a failure bundle; give it to `et-hil replay`",
    rb"data\.pkl": "a PyTorch checkpoint or TorchScript model",
    rb"\.npy": "an .npz of NumPy arrays",
}


def foreign_kind(data: bytes) -> str | None:
    """What follows "it is". None if the file is of no known kind."""
    if data.startswith(b"PK\3\4"):
        for member, kind in _BY_ZIP_MEMBER.items():
            if re.search(member, data[-_ZIP_DIRECTORY_BYTES:]):
                return kind
    starts = _BY_START.items()
    return next((kind for start, kind in starts if re.match(start, data, re.DOTALL)), None)
