"""Which operators the runtime offers, and that the tests and the documentation keep up."""

import re
import subprocess
from pathlib import Path

import executorch
import pytest
import yaml
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection

from .cases import RECIPES
from .sources import BUNDLED, FLAGS, KERNELS, ROOT, spelling

WHEEL = Path(next(iter(executorch.__path__)))
PORTABLE = "kernels/portable/functions.yaml"
QUANTIZED = "kernels/quantized/quantized.yaml"
CORTEX_M = "backends/cortex_m/ops/operators.yaml"


def listed(path: str) -> set[str]:
    entries = yaml.safe_load((WHEEL / path).read_text())
    names = [(entry.get("op") or entry["func"]).partition("(")[0] for entry in entries]
    return {spelling(name if "::" in name else f"aten::{name}") for name in names}


def primitives() -> set[str]:
    """They have no list, but their names are in the library that registers them."""
    library = (WHEEL / "lib" / "libexecutorch.so").read_bytes()
    names = re.findall(rb"(?:executorch_prim|aten)::[\w.]+(?=\0)", library)
    return {spelling(name.decode()) for name in names}


def test_every_kernel_is_one_that_executorch_has():
    known = listed(PORTABLE) | listed(QUANTIZED) | listed(CORTEX_M) | primitives()
    assert spelling("aten::linear.out") not in known
    assert set(KERNELS) - known == set()


def test_all_cortex_m_operators_and_most_portable_ones_have_a_kernel():
    assert listed(CORTEX_M) - set(KERNELS) == set()
    assert len(listed(PORTABLE) & set(KERNELS)) >= 90


def test_every_kernel_has_a_property_test():
    assert sorted(map(spelling, RECIPES)) == KERNELS


def test_the_documentation_lists_exactly_the_kernels():
    page = (ROOT / "docs/reference/bundled-runtime.md").read_text()
    documented = []
    for namespace, count, names in re.findall(r"^### `(\w+::)` \((\d+)\)\n([^#]+)", page, re.M):
        operators = [namespace + name for name in re.findall(r"`([\w.]+)`", names)]
        assert len(operators) == int(count), namespace
        documented += operators
    assert sorted(documented) == sorted(RECIPES)


@pytest.mark.parametrize("compiler", ["gcc", "arm-none-eabi-gcc -mcpu=cortex-m0plus -mthumb"])
@pytest.mark.slow
def test_each_kernel_can_be_found_and_linked_alone(compiler, tmp_path):
    sources = (BUNDLED / "kernels").glob("*.c")
    command = [*compiler.split(), *FLAGS, "-O2", "-ffunction-sections", "-c", *sources]
    subprocess.run(command, cwd=tmp_path, check=True)
    defined, used = [], []
    for path in tmp_path.glob("*.o"):
        with path.open("rb") as stream:
            elf = ELFFile(stream)
            symbols = [each.name for each in elf.get_section_by_name(".symtab").iter_symbols()]
            defined += [name for name in symbols if name.startswith("hil_op_")]
            for section in elf.iter_sections():
                if isinstance(section, RelocationSection):
                    used += [symbols[each["r_info_sym"]] for each in section.iter_relocations()]
    assert sorted(defined) == [f"hil_op_{name}" for name in KERNELS]
    assert set(used) & set(defined) == set()
