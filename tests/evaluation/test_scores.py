from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from manyhead.data.samples import Sample
from manyhead.evaluation.baseline import baseline
from manyhead.evaluation.scores import Scores, Tallies
from manyhead.evaluation.summary import summarise
from manyhead.evaluation.wording import print_evaluation
from manyhead.runtime.predictor import Pair
from manyhead.tasks import Calibration, Category, Field, Mask, Number, Points

BOX = np.array([0.0, 0, 100, 100])
TWO = Category(classes=("a", "b"))
DEFECTS = Mask(classes=("background", "crack"))


def scored(task, estimates, truths, box=None):
    tallies = Tallies({"task": task}, {"task": Calibration()})
    for index, (estimate, truth) in enumerate(zip(estimates, truths, strict=True)):
        sample = Sample(str(index), "", box=box)
        tallies.add(Pair(sample, "task", estimate, np.asarray(truth, float)), BOX)
    return tallies.scores()["task"]


def classes(chosen):
    return {"probabilities": np.array([[0.9, 0.1], [0.1, 0.9]])[chosen]}


def quantity(value):
    value = np.atleast_1d(value)
    return {"value": value, "intrinsic": np.ones_like(value), "parameter": np.zeros_like(value)}


def points(xy):
    return {"xy": xy, "intrinsic": np.ones(len(xy)), "parameter": 0, "extent": 100}


def test_40_right_of_40_has_clopper_and_pearsons_interval():
    labels = np.arange(40) % 2
    found = scored(TWO, map(classes, labels), labels[:, None]).intervals()["accuracy"]
    assert (found["low"], found["high"]) == pytest.approx(stats.binomtest(40, 40).proportion_ci())


def coverage_of(task, key, truth, errors_of, groups, size):
    rng, held = np.random.default_rng(0), []
    samples = [Sample(str(index // size), "") for index in range(groups * size)]
    example = scored(task, [classes(0) | quantity(0.0)], [[0]]).subset([0] * len(samples)).tally
    for _ in range(100):
        errors = errors_of(rng, groups, size).ravel() * 1.0
        tally = example | {"error": errors, "right": np.c_[1 - errors, 0 * errors]}
        found = Scores(task, samples, tally).intervals()[key]
        held.append(found["low"] <= truth <= found["high"])
    return np.mean(held)


@pytest.mark.parametrize(("groups", "size"), [(5, 20), (30, 1)])
def test_intervals_of_accuracy_hold_with_few_groups(groups, size):
    def wrong(rng, groups, size):
        return rng.random((groups, size)) < rng.beta(0.2, 1.8, (groups, 1))

    assert coverage_of(TWO, "accuracy", 0.9, wrong, groups, size) >= 0.95


def test_intervals_of_errors_hold_with_few_groups():
    def errors(rng, groups, size):
        return rng.gamma(4, 0.25, (groups, 1)) * rng.exponential(size=(groups, size))

    assert coverage_of(Number(), "mae", 1, errors, 5, 10) >= 0.9


def test_a_rare_class_has_an_interval_as_wide_as_its_few_images_allow():
    masks = [np.eye(4, dtype=int) * (index < 3) for index in range(60)]
    found = scored(DEFECTS, map(classes, masks), [m[..., None] for m in masks]).intervals()
    assert found["dice crack"] == pytest.approx({"value": 1, "low": 0.025 ** (1 / 3), "high": 1})


def test_a_missed_object_counts_as_wrong():
    found = scored(TWO, [classes(0), classes(1), None, None], [[0], [1], [1], [1]])
    values = found.values()
    assert (values["accuracy"], values["accuracy_when_found"], values["found"]) == (0.5, 1, 0.5)
    assert values["balanced_accuracy"] == pytest.approx((1 + 1 / 3) / 2)


@pytest.mark.parametrize(
    ("task", "truth", "values"),
    [
        (TWO, [0], {"accuracy": 0}),
        (Number(), [1], {"mae": None}),
        (Points(names=("a",)), [[1, 1, 1]], {"nme": None, "failure_rate": 1}),
    ],
)
def test_a_task_whose_objects_were_all_missed_stays(task, truth, values):
    found = scored(task, [None] * 3, [truth] * 3)
    assert found.values() == values | {"found": 0}
    assert found.intervals()["found"]["high"] == pytest.approx(1 - 0.025 ** (1 / 3))
    assert (baseline(found), found.bounds(), len(found.reliability())) == (None, (), 0)


def cases_of_each_kind():
    """A task, its labels, how to answer, the constant answer, and its score by brute force."""
    rng = np.random.default_rng(0)
    labels, numbers = (np.arange(40) < 10) * 1, rng.exponential(size=(40, 1))
    yield TWO, labels[:, None], lambda label: classes(label[0]), np.array([0]), 0.75
    middle = np.sort(numbers, 0)[19]
    yield Number(), numbers, quantity, middle, np.abs(numbers - middle).mean()
    fields = rng.normal((0, 9), size=(40, 20, 20, 2))
    flat = np.broadcast_to(np.median(fields, (0, 1, 2)), fields.shape[1:])
    yield Field(channels=2), fields, quantity, flat, np.abs(fields - flat).mean()
    masks = (rng.random((40, 9, 9, 1)) < 0.08) * 1
    yield DEFECTS, masks, lambda mask: classes(mask[..., 0]), 0 * masks[0], (1 - masks.mean()) / 2
    places = rng.uniform(0, 100, (40, 2, 3))
    shape = np.median(places, 0)
    error = np.linalg.norm((places - shape)[..., :2], axis=-1).mean()
    yield Points(names=("a", "b")), places, lambda rows: points(rows[:, :2]), shape, error


@pytest.mark.parametrize("case", list(cases_of_each_kind()), ids=lambda case: case[0].kind)
def test_a_constant_answer_is_called_one(case):
    task, truths, answer, constant, score = case
    found = baseline(scored(task, [answer(constant)] * len(truths), truths))
    assert found == (pytest.approx(score, rel=0.01), "no better")
    assert baseline(scored(task, map(answer, truths), truths)).verdict == "better"


def test_a_tenth_of_the_constant_s_error_is_clear_on_seven_samples():
    task, _, answer, _, _ = next(case for case in cases_of_each_kind() if case[0].kind == "number")
    truths = np.array([[0], [1], [-1], [2], [-2], [3], [60.0]])
    assert baseline(scored(task, map(answer, 1.1 * truths), truths)).verdict == "better"


def test_a_gain_within_chance_is_not_clear():
    labels, chosen = np.arange(40) % 2, np.arange(40) % 2 ^ (np.arange(40) < 18)
    found = baseline(scored(TWO, map(classes, chosen), labels[:, None]))
    assert found == (0.5, "not clearly better")


def test_a_constant_misses_the_same_objects():
    labels = (np.arange(200) % 5 == 0) * 1
    estimates = [None if index % 4 == 1 else classes(own) for index, own in enumerate(labels)]
    assert baseline(scored(TWO, estimates, labels[:, None])) == (0.6, "better")


def test_dice_where_present_false_alarms_and_boundaries():
    columns = np.tile(np.arange(10), (6, 1))
    wide, narrow, clean = (columns < 5) * 1, (columns < 2) * 1, 0 * columns
    truths = [mask[..., None] for mask in (wide, clean, clean, clean, clean)]
    found = scored(DEFECTS, map(classes, (narrow, narrow, clean, clean, clean)), truths).values()
    assert found["dice_present"] == found["dice_present crack"] == pytest.approx(4 / 7)
    assert found["dice"] == pytest.approx(2 / 7)
    assert (found["false_alarms"], found["boundary_px"]) == (0.25, 3)


def test_oks_is_cocos_and_zero_for_a_missed_object():
    task, truth = Points(names=("a", "b")), [[10, 10, 1], [np.nan] * 3]
    estimates = [points(np.array([[16.0, 18], [0, 0]])), None]
    assert scored(task, estimates, [truth] * 2, BOX).values()["oks"] == pytest.approx(
        np.exp(-0.5) / 2
    )
    assert "oks" not in scored(task, estimates, [truth] * 2).values()


def test_80_classes_fit_a_short_table_with_the_worst_first(capsys):
    task, truth = Mask(classes=[f"c{index}" for index in range(80)]), np.arange(80).reshape(8, 10)
    estimate = {"probabilities": np.eye(80)[np.minimum(truth, 78)]}
    model = SimpleNamespace(calibration={"task": Calibration()})
    summary = summarise(model, "task", scored(task, [estimate] * 2, [truth[..., None]] * 2))
    print_evaluation({"tasks": {"task": summary}, "part": "all", "notes": []})
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 45
    assert next(line for line in lines if line[:2] == "c7").split()[:2] == ["c79", "0.00"]
