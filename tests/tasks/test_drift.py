"""Limits and growth, against distributions whose answers are known."""

import numpy as np
import pytest
from scipy import stats

from manyhead.tasks import Calibration, Number
from manyhead.tasks.drift import (
    MARKED_SHARE,
    Familiarity,
    Misses,
    Widening,
    fit_familiarity,
    fit_widening,
)


@pytest.mark.parametrize("count", [8, 30, 500])
@pytest.mark.parametrize("like", [stats.norm(), stats.gamma(4)], ids=["normal", "skewed"])
def test_few_like_inputs_are_marked_however_few_set_the_limit(count, like):
    draws = like.rvs((100, count, 1, 2), random_state=0)
    marked = np.mean([like.sf(fit_familiarity(list(groups)).limit) for groups in draws])
    assert MARKED_SHARE / 4 < marked < 3 * MARKED_SHARE


def test_a_large_group_counts_once():
    singles = [np.full((1, 2), value) for value in (1.0, 2, 3, 4)]
    once, often = (fit_familiarity([np.full((count, 2), 9.0), *singles]) for count in (1, 1000))
    assert once.limit == pytest.approx(often.limit)


LIMIT, MANY = Familiarity(limit=0.5), 50_000


def misses(centre, growth, strangeness=0):
    rng = np.random.default_rng(centre)
    drifts = rng.normal(centre, 1, MANY)
    errors = np.abs(rng.normal(size=len(drifts))) * (1 + growth * drifts.clip(0))
    return Misses(errors, np.column_stack([np.full(len(drifts), strangeness), drifts]))


def test_the_growth_is_that_of_the_errors_on_the_hardest_kind():
    found = fit_widening(misses(0, 0.3), [misses(4, 0.1), misses(4, 0.3, 1)], LIMIT, 0.9, MANY)
    assert (found.start, found.growth) == pytest.approx((0, 0.3), abs=0.05)


def test_the_few_unmarked_of_a_kind_do_not_set_the_growth():
    far = misses(8, 0.1, 1)
    far.distances[:500], far.errors[:500] = 0, 3  # hard, and nothing shows it
    assert fit_widening(misses(0, 0.1), [far], LIMIT, 0.9, MANY).growth == pytest.approx(
        0.1, abs=0.03
    )


def test_growth_that_cannot_help_costs_like_data_little():
    like, unseen = misses(0, 0, 1), misses(0, 50, 1)
    widths = fit_widening(like, [unseen], LIMIT, 0.9, MANY).factors(like.distances)
    mean = np.quantile(like.errors / widths, 0.9) * widths.mean()
    assert 1.03 < mean / np.quantile(like.errors, 0.9) <= 1.05


def test_few_groups_leave_more_of_like_data_unwidened():
    assert fit_widening(misses(0, 0), [], LIMIT, 0.9, 4).start == pytest.approx(1, abs=0.05)


def test_only_marked_answers_widen_without_a_close_bound():
    factors, _ = Widening(growth=1).at(np.array([[0, 0.2], [0, 9], [1, 9]]), LIMIT)
    assert factors == pytest.approx([1.2, 2, 10])


def test_one_input_gets_what_it_would_in_a_batch():
    widening = Widening(start=1, growth=0.5, floor=2)
    distances = np.array([[0, 0.2], [0, 2], [0, 9], [1, 9], [1, 99], [np.nan] * 2])
    singly = [widening.at(row, LIMIT) for row in distances]
    np.testing.assert_allclose(np.column_stack(widening.at(distances, LIMIT)), singly)


def test_a_new_setting_keeps_the_shape_beyond_its_median():
    old, distances = Widening(growth=0.5), np.array([[0, 2.0], [0, 4], [0, 10]])
    assert old.from_median_of(distances).factors(distances) == pytest.approx([1, 1, 6 / 3])


def test_a_marked_answer_is_never_surer_than_the_floor():
    task, familiarity = Number(), Familiarity(limit=3)
    distances = np.array([[2, 0.5], [0.5, 2], [4, 5], [np.nan] * 2])
    sure = {"value": np.zeros((4, 1)), "intrinsic": np.full((4, 1), 0.01)}
    sure["parameter"] = np.zeros((4, 1))
    estimate = task.widened(
        sure, *Widening(start=1, growth=0.5, floor=2).at(distances, familiarity)
    )
    arrays = task.to_arrays(estimate, Calibration(factors={90: 10}))
    assert arrays["high"][:3] == pytest.approx([1, 1.5, 60])
    assert arrays["total"] == pytest.approx([0.1] * 4)
    assert familiarity.marks(distances).tolist() == [False, False, True, True]
