import pytest

from pytest_executorch.releases import Release, release_in_use
from pytest_executorch.rules.kernels.page import page
from pytest_executorch.rules.kernels.table import RULES
from tests.support import ROOT

from .calls import TARGETS
from .edges import EDGES

each_edge = pytest.mark.parametrize("edge", EDGES, ids=lambda edge: edge.rule)


@each_edge
def test_a_rule_fires_on_one_side_of_its_edge_only(edge):
    assert [rule.name for rule in edge.breaks.broken_rules(edge.core, edge.release)] == [edge.rule]
    assert edge.keeps.broken_rules(edge.core, edge.release) == []


def test_each_rule_has_an_edge():
    """Those that the data decides have theirs in test_values.py."""
    assert {edge.rule for edge in EDGES} == {one.name for one in RULES if not one.is_possible}


@pytest.mark.parametrize(
    ("name", "spared"),
    [
        ("one-row-edge", {"core": "DSP"}),
        ("one-row-remainder", {"core": "scalar"}),
        ("depthwise-padding", {"core": "Helium"}),
        ("transposed-uneven-padding", {"release": Release.V1_5_1}),
    ],
)
def test_a_rule_spares_other_cores_and_releases(name, spared):
    edge = next(one for one in EDGES if one.rule == name)
    assert name not in [rule.name for rule in edge.breaks.broken_rules(**spared)]


@pytest.mark.filterwarnings("ignore::pytest_executorch.WeakCheckWarning")
@each_edge
def test_the_real_kernel_has_the_same_edge(real, edge):
    harness = real(edge.core)
    assert edge.keeps.outcome(harness) == "right"
    if edge.release is release_in_use():
        (rule,) = edge.breaks.broken_rules(edge.core)
        outcome = edge.breaks.outcome(harness)
        assert outcome == "stopped" if rule.effect.stops_the_run else outcome != "right"


def test_the_reference_page_is_the_table():
    assert (ROOT / "docs/reference/kernel-rules.md").read_text() == page(), "run `make pages`"
    assert len({rule.name for rule in RULES}) == len(RULES)
    assert {core for rule in RULES for core in rule.cores} == set(TARGETS)
