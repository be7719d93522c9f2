"""Estimates stay gated across firmware and compilers, and old baselines do without them."""

import pytest

from pytest_executorch.report.gate import judge
from pytest_executorch.report.terminal import render_summary
from tests.report.samples import baseline, check, entry, report

ESTIMATED = {"on_chip_estimated": ("on_chip_instructions",), "on_chip_tables": "1.5-a"}


@pytest.mark.parametrize("moved", [{}, {"firmware": "other"}, {"toolchain": "clang 19"}])
def test_an_estimate_is_gated_whatever_built_the_runner(moved):
    recorded = baseline(entry(check(on_chip_instructions=1000, **ESTIMATED)))
    gate = judge(entry(check(on_chip_instructions=1100, **ESTIMATED), **moved), recorded)
    assert (gate.status, gate.changes[0].unit) == ("regressed", "instructions by estimate")


def test_a_measured_figure_moves_with_the_compiler():
    recorded = baseline(entry(check(on_chip_instructions=1000)))
    gate = judge(entry(check(on_chip_instructions=1100), toolchain="clang 19"), recorded)
    assert (gate.status, "on_chip_instructions" in gate.not_compared) == ("held", True)


def test_other_tables_are_excused_only_for_the_recorded_program():
    recorded = baseline(entry(check(on_chip_instructions=1000, shapes="a", **ESTIMATED)))
    refitted = ESTIMATED | {"on_chip_tables": "1.5-b", "on_chip_instructions": 1100}
    assert judge(entry(check(shapes="a", **refitted)), recorded).status == "held"
    assert judge(entry(check(shapes="b", **refitted)), recorded).status == "unlike"


def test_a_loosened_cost_loosens_the_chips_too():
    recorded = baseline(entry(check(on_chip_instructions=1000, **ESTIMATED)), cost="20%")
    assert judge(entry(check(on_chip_instructions=1100, **ESTIMATED)), recorded).status == "held"


def test_a_baseline_from_before_them_still_holds():
    gate = judge(entry(check(on_chip_instructions=1000, **ESTIMATED)), baseline(), is_strict=True)
    assert gate.status == "held"


def test_the_summary_ranks_by_the_chip_and_marks_estimates():
    slow_here = entry(check(on_chip_instructions=10, cost=9000, **ESTIMATED), nodeid="t::here")
    slow_there = entry(check(on_chip_instructions=500, cost=100, **ESTIMATED), nodeid="t::there")
    rows = [
        line.split() for line in render_summary(report(slow_here, slow_there)) if "here " in line
    ]
    assert [(row[0], row[3]) for row in rows] == [("there", "~500"), ("here", "~10")]
