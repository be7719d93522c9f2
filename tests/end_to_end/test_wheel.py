"""The built wheel, installed outside the checkout, runs the README's example and a lab host."""

import os
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from tests.end_to_end.documents import blocks
from tests.pte.wrapped import bpte_of
from tests.support import ROOT

pytestmark = pytest.mark.slow


def run(*command, status=0, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **keywords)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def lend(requirements, site_packages):
    """Links in these and what they need, and nothing else. Installing it would take minutes."""
    pending, seen = [(requirements, "")], set()
    while pending:
        needs, extra = pending.pop()
        for need in map(Requirement, needs or ()):
            if str(need) in seen or (need.marker and not need.marker.evaluate({"extra": extra})):
                continue
            seen.add(str(need))
            needed = metadata.distribution(need.name)
            pending += [(needed.requires, name) for name in ("", *need.extras)]
            for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
                if not (site_packages / top).exists():
                    (site_packages / top).symlink_to(needed.locate_file(top))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def install(wheel, environment):
    """Gives its site-packages, and the variables of a user's shell."""
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
    run(*pip, "install", "--no-deps", "--no-index", wheel)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HIL_")}
    variables |= {"XDG_CACHE_HOME": str(environment.parent / "antémémoire"), "PYTHONPATH": ""}
    return next(environment.glob("lib/*/site-packages")), variables


def test_the_readmes_example_passes_from_the_wheel(wheel, tmp_path):
    top_level = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in top_level if not name.endswith(".dist-info")} == {"pytest_executorch"}

    project = tmp_path / "mon modèle, v2"
    environment = project / "environnement été"
    site_packages, variables = install(wheel, environment)
    python = environment / "bin/python"
    dist_info = next(site_packages.glob("pytest_executorch-*"))
    lend(metadata.PathDistribution(dist_info).requires, site_packages)
    where = "import pytest_executorch.resources as r; print(r.RUNNERS)"
    assert Path(run(python, "-c", where, cwd=project, env=variables).strip()).is_relative_to(
        environment
    )

    example = next(text for language, text in blocks(ROOT / "README.md") if language == "python")
    (project / "test_example.py").write_text(example)
    before = snapshot(site_packages / "pytest_executorch")
    command = (python, "-m", "pytest", "test_example.py", "--target=corstone-300")
    assert "1 passed" in run(*command, cwd=project, env=variables)
    assert snapshot(site_packages / "pytest_executorch") == before
    assert "corstone-310" in run(environment / "bin/et-hil", "targets", cwd=project, env=variables)


def test_a_lab_host_needs_neither_torch_nor_executorch(
    wheel, corstone, conv_program, cache_dir, tmp_path
):
    site_packages, variables = install(wheel, tmp_path / "lab")
    _, *needs = (ROOT / "requirements-lab.txt").read_text().splitlines()
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(needs) < set(declared)
    lend(needs, site_packages)
    assert not [*site_packages.glob("torch*"), *site_packages.glob("executorch*")]
    program, (image,) = conv_program
    (tmp_path / "model.pte").write_bytes(program.pte)
    np.save(tmp_path / "x.npy", image.numpy())

    def et_hil(*arguments, status=0):
        command = (tmp_path / "lab/bin/et-hil", *arguments, f"--hil-cache={cache_dir}")
        return run(*command, status=status, cwd=tmp_path, env=variables)

    et_hil("run", "model.pte", "x.npy", "--target", "corstone-300", "--out=out")
    expected = corstone.run(program, (image,)).outputs
    assert np.load(tmp_path / "out/output_0.npy").tolist() == expected.tolist()
    for offset, status, verdict in ((0, 0, "PASSED"), (1, 1, "FAILED at stage 'device'")):
        test_set = ([image.numpy()], [expected.numpy() * (1 + offset)])
        (tmp_path / "model.bpte").write_bytes(bpte_of(program.pte, forward=[test_set]))
        assert verdict in et_hil("check", "model.bpte", "--target", "corstone-300", status=status)
    assert "PASSED" not in et_hil("check", "model.pte", "x.npy", status=2)
    fits = et_hil("inspect", "model.pte", "--target=corstone-300", "--target=host")
    assert "corstone-300  fits" in fits
    assert "no installed executorch package" in fits
    assert "but not compiled" in et_hil("doctor", "--target=corstone-300")
    replayed = et_hil("replay", ROOT / "tests/report/released/bundle-1.zip", status=1)
    assert "4 of 4 elements are off, by up to 6 " in replayed
    assert "No instruction is named, since recomputing them needs torch" in replayed
