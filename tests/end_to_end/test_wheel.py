"""The built wheel, installed outside the checkout, runs the README's example."""

import os
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tests.end_to_end.documents import blocks
from tests.support import ROOT


def run(*command, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **keywords)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def lend_dependencies(dist_info, site_packages):
    """Links in what the wheel declares and nothing else. Installing it would take minutes."""
    pending, seen = [(metadata.PathDistribution(dist_info), "")], set()
    while pending:
        needer, extra = pending.pop()
        for need in map(Requirement, needer.requires or ()):
            if str(need) in seen or (need.marker and not need.marker.evaluate({"extra": extra})):
                continue
            seen.add(str(need))
            needed = metadata.distribution(need.name)
            pending += [(needed, name) for name in ("", *need.extras)]
            for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
                if not (site_packages / top).exists():
                    (site_packages / top).symlink_to(needed.locate_file(top))


def test_the_readmes_example_passes_from_the_wheel(tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    top_level = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in top_level if not name.endswith(".dist-info")} == {"pytest_executorch"}

    project = tmp_path / "mon modèle, v2"
    environment = project / "environnement été"
    run(sys.executable, "-m", "venv", environment)
    python = environment / "bin/python"
    run(python, "-m", "pip", "install", "--no-deps", "--no-index", wheel)
    (site_packages,) = environment.glob("lib/*/site-packages")
    lend_dependencies(next(site_packages.glob("pytest_executorch-*")), site_packages)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HIL_")}
    variables |= {"XDG_CACHE_HOME": str(project / "antémémoire"), "PYTHONPATH": ""}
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
