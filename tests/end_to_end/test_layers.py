"""Imports follow the pipeline: a package may use only those before it."""

import ast
import re
from collections import Counter
from dataclasses import fields
from functools import cache
from importlib.util import resolve_name

import pytest

from pytest_executorch.config.settings import Settings, SettingsKeywords
from pytest_executorch.frontend.options import (
    CheckKeywords,
    CompileKeywords,
    CompileOptions,
    Options,
)
from pytest_executorch.verify.compare import Tolerance
from pytest_executorch.verify.criteria import Criteria
from tests.support import ROOT

PACKAGE = ROOT / "harness" / "pytest_executorch"
ORDER = [
    *(
        "fault",
        "errors",
        "text",
        "resources",
        "versions",
        "releases",
        "progress",
        "files",
        "locks",
        "process",
    ),
    *(
        "tables",
        "cache",
        "config",
        "pte",
        "rules",
        "protocol",
        "on_chip",
        "firmware",
        "device",
        "verify",
    ),
    *("measure", "report", "frontend", "program", "result", "api", "cli", "plugin", "__init__"),
]


@cache
def imports(path):
    return list(imported_names(path))


def imported_names(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def layer(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_no_import_goes_against_the_pipeline():
    ours = [
        (path, name.split(".")[1])
        for path in PACKAGE.rglob("*.py")
        for name in imports(path)
        if name.startswith("pytest_executorch.")
    ]
    assert len(ours) > 100
    assert [pair for pair in ours if ORDER.index(pair[1]) > ORDER.index(layer(pair[0]))] == []


@pytest.mark.parametrize(
    ("libraries", "homes"),
    [
        (("pytest", "_pytest"), ("plugin/",)),
        (("torch", "torchgen"), ("frontend/",)),
        (
            ("executorch", "torchao"),
            ("frontend/compiler/executorch_calls.py", "frontend/compiler/bindings.py"),
        ),
    ],
)
def test_a_library_is_imported_only_at_home(libraries, homes):
    users = {
        str(path.relative_to(PACKAGE))
        for path in PACKAGE.rglob("*.py")
        if any(name.partition(".")[0] in libraries for name in imports(path))
    }
    assert users
    assert [user for user in users if not user.startswith(homes)] == []


def test_the_frontends_folders_import_in_their_order():
    order = "__init__ graph adapting options model inputs compiler oracle sensitivity cases"
    order = [*order.split(), "testers", "pieces", "shrinking", "generation", "exploring"]
    backwards = {
        (str(path.relative_to(PACKAGE)), name)
        for path in (PACKAGE / "frontend").rglob("*.py")
        for name in imports(path)
        if name.startswith("pytest_executorch.frontend.")
        and order.index(name.split(".")[2])
        > order.index(path.relative_to(PACKAGE / "frontend").parts[0].removesuffix(".py"))
    }
    # Only as a type.
    assert backwards == {("frontend/options.py", "pytest_executorch.frontend.compiler.flows.Flow")}


@pytest.mark.parametrize(
    ("pattern", "homes"),
    [
        (r"class \w+\((torch\.fx\.)?Interpreter\)", ["frontend/graph/walk.py"]),
        (r"def pytest_runtest_makereport", ["plugin/judging.py"]),
        (r"\bCase\(|replace\((\w+\.)?case\b(?!\.)|error\.args =", []),
    ],
)
def test_what_exists_once_has_one_home(pattern, homes):
    found = (path for path in PACKAGE.rglob("*.py") if re.search(pattern, path.read_text()))
    assert [str(path.relative_to(PACKAGE)) for path in found] == homes


def test_the_keywords_that_editors_see_are_those_that_are_parsed():
    def names(*kinds):
        return {one.name for kind in kinds for one in fields(kind)}

    assert set(SettingsKeywords.__annotations__) == names(Settings)
    assert set(CompileKeywords.__annotations__) == names(CompileOptions)
    parts = {"given", "compiling", "criteria", "tolerance", "most_judged"}
    parsed = names(Options, CompileOptions, Criteria, Tolerance) - parts
    assert set(CheckKeywords.__annotations__) == parsed


def test_no_name_stands_for_two_classes():
    trees = [ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")]
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == ["Program"]  # And its base.
