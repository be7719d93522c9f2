"""The example application, built by plain GCC from the list that `et-hil agent` writes."""

import shlex
import shutil
import subprocess

from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "firmware"
GCC = ["arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_example(folder):
    return shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("build", "hil-agent"))


def compile_agent(agent, compiler=(*GCC, "-O1", "-g")):
    """Gives the object of each source."""
    objects = {}
    for line in (agent / "sources.txt").read_text().splitlines():
        if words := shlex.split(line, comments=True):
            objects[words[0]] = agent / f"{len(objects)}.o"
            run(*compiler, "-Iinclude", "-c", *words, *WARNINGS, "-o", objects[words[0]], cwd=agent)
    return objects


def link_example(folder, agent, objects, changes=(), flags=()):
    """`changes` has a file's name, a text in it and its replacement."""
    copy_example(folder)
    for name, old, new in changes:
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))
    sources = [path.name for path in sorted(folder.glob("*.c"))]
    run(
        *(*GCC, "-O1", "-g", f"-I{agent}/include", *sources, *objects.values(), *flags),
        *("-nostartfiles", "--specs=nosys.specs", "-Tan547.ld", "-Wl,--gc-sections"),
        *("-lm", "-o", "app.elf"),
        cwd=folder,
    )
    return folder / "app.elf"
