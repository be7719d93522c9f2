from pathlib import Path

from digits_data import training_and_test_sets

PROGRAM = Path(__file__).with_name("digits.pte")


def test_top1(hil):
    _, held_out = training_and_test_sets()
    score = hil.evaluate(PROGRAM, held_out, metric="top1", float_ops="forbid")
    assert score.samples == 540
