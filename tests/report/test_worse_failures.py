"""A known failure excuses its own figures, and the gate tells a retraining from damage."""

import pytest

from pytest_executorch.errors import CheckFailed
from pytest_executorch.fault import Fault, Kind
from pytest_executorch.plugin.outcome import Facts, decide
from pytest_executorch.report.gate import judge
from pytest_executorch.report.stored.known_failures import (
    KnownFailure,
    load_known_failures,
    save_known_failures,
)
from pytest_executorch.verify.accuracy.score import Losses
from tests.report.samples import baseline, check, entry


def failure(**figures):
    return KnownFailure.of(CheckFailed(Fault("device", Kind.OTHER, "it is off", figures=figures)))


@pytest.mark.parametrize(
    ("name", "recorded", "alike", "worse"),
    [
        ("score", 0.89, 0.95, 0),
        ("sqnr_db", 8.3, 8.0, 2),
        ("error_steps", 3, 4, 30),
        ("error_abs", 0.01, 0.001, 1e30),
        ("elements", 100, 105, 200),
        ("calls", 1, 1, 2),
        ("bytes", 1000, 900, 1100),
    ],
)
def test_a_known_failure_excuses_nothing_worse(tmp_path, name, recorded, alike, worse):
    path = tmp_path / "known.yaml"
    save_known_failures(path, {"it": failure(**{name: recorded}).model_copy(update={"note": "n"})})
    listed = load_known_failures(path)["it"]

    def decision(figure, **facts):
        return decide(Facts("failed", failure=failure(**{name: figure}), listed=listed, **facts))

    assert decision(alike).outcome == "xfailed"
    assert decision(worse).outcome == "failed"
    updated = decision(worse, is_updating=True).to_list
    assert (updated.figures, updated.note) == ({name: worse}, "n")
    save_known_failures(path, {"it": updated})
    assert load_known_failures(path)["it"] == updated


@pytest.mark.parametrize(
    ("stage", "cause", "figures"),
    [
        (
            "accuracy",
            "top1 on host (native, executorch runtime) is 89.00%, below minimum=0.9",
            {"score": 0.89},
        ),
        ("quantize", "output has an SQNR of 8.3 dB, below min_sqnr_db=10", {"sqnr_db": 8.3}),
        ("device", "the output differs from the quantized model", {}),
    ],
)
def test_a_released_file_has_its_figures_in_its_sentences(tmp_path, stage, cause, figures):
    (path := tmp_path / "known.yaml").write_text(
        f"format: 1\ntests:\n  it:\n    stage: {stage}\n    cause: {cause}\n"
    )
    assert load_known_failures(path)["it"].figures == figures


@pytest.mark.parametrize(
    ("now", "thresholds", "status"),
    [
        ({"reference_rms": 1.1, "sqnr_db": 37, "error_steps": 2}, {}, "held"),
        ({"reference_rms": 1.1, "sqnr_db": 33}, {}, "regressed"),
        ({"reference_rms": 1.1, "sqnr_db": 37}, {"sqnr_db": "0.5"}, "regressed"),
        ({"reference_rms": 1.0, "sqnr_db": 39}, {}, "regressed"),
        ({"reference_rms": 1.0, "error_steps": 1}, {}, "regressed"),
    ],
)
def test_only_other_weights_get_room_in_the_gate(now, thresholds, status):
    recorded = baseline(entry(check(reference_rms=1.0)), **thresholds)
    assert judge(entry(check(compared_elements=2500, **now)), recorded).status == status


@pytest.mark.parametrize(
    ("lost", "gained", "chance"), [(10, 0, 1 / 1024), (3, 1, 5 / 16), (0, 0, 1)]
)
def test_the_sign_test(lost, gained, chance):
    assert Losses(lost, gained).chance == pytest.approx(chance)
