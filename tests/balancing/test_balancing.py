"""The closed forms of TCDCN, of Kendall et al. and of Bragman et al."""

from typing import get_args

import numpy as np
import pytest
import torch
from scipy import linalg

from manyhead.balancing import (
    BALANCERS,
    Losses,
    Progress,
    TaskCovariance,
    dynamic,
    guided,
    stopping,
)
from manyhead.balancing.covariance import best_covariance
from manyhead.recipe import Training

AUXILIARY = torch.tensor([False, True, True])


def weights(seed=0):
    return torch.randn(20, 5, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def review(balancer, training, validation):
    """The factors after each round."""
    seen = []
    for end in range(1, len(training) + 1):
        curves = (torch.tensor(c[:end]).float() for c in (training, validation, validation))
        balancer.review(Progress(*curves, done=end / len(training)))
        seen.append(balancer.factors().tolist())
    return np.array(seen)


def overfitting(rounds=12):
    """Curves on which the first auxiliary task improves, and the second only in training."""
    training = [[0.9**turn, 0.8**turn, 0.5 + 0.5**turn] for turn in range(rounds)]
    return training, [[*row[:2], 1 + turn] for turn, row in enumerate(training)]


def test_recipes_can_name_every_balancer():
    assert set(get_args(Training.model_fields["balancing"].annotation)) == set(BALANCERS)


@pytest.mark.parametrize("name", BALANCERS)
def test_every_balancer_keeps_the_main_task_and_pushes_each_error_down(name):
    factors = review(balancer := BALANCERS[name](AUXILIARY), *overfitting())
    assert (factors[:, 0] == 1).all()
    assert (factors > 0).all()
    error = torch.ones(3, requires_grad=True)
    balancer(Losses(error, error / 2, torch.zeros(3), torch.ones(3))).sum().backward()
    assert (error.grad > 0).all()


@pytest.mark.parametrize("name", BALANCERS)
def test_every_balancer_ignores_the_order_of_tasks(name):
    order, curves = [2, 0, 1], overfitting()
    shuffled = review(BALANCERS[name](AUXILIARY[order]), *np.array(curves)[..., order])
    np.testing.assert_allclose(shuffled, review(BALANCERS[name](AUXILIARY), *curves)[:, order])


@pytest.mark.parametrize("name", BALANCERS)
def test_every_balancer_survives_a_task_without_validation_labels(name):
    training, validation = np.array(overfitting())
    validation[:, 2] = np.nan
    assert (review(BALANCERS[name](AUXILIARY), training, validation)[:, 2] == 1).all()


@pytest.mark.parametrize("name", BALANCERS)
def test_every_balancer_resumes_from_its_state(name):
    first, second = (BALANCERS[name](AUXILIARY) for _ in range(2))
    review(first, *overfitting())
    second.load_state_dict(first.state_dict())
    losses = Losses(*torch.arange(1.0, 13).view(4, 3))
    assert torch.equal(second(losses), first(losses))


def test_covariance_is_the_normalised_root_of_the_gram_matrix():
    w = weights()
    found, root = best_covariance(w), linalg.sqrtm((w.T @ w).numpy())
    np.testing.assert_allclose(found, root / np.trace(root), atol=1e-6)
    np.testing.assert_allclose(best_covariance(300 * w), found, atol=1e-9)
    assert torch.linalg.eigvalsh(found).min() > 0


def test_orthogonal_columns_give_their_norms():
    norms = torch.tensor([1.0, 2, 5])
    np.testing.assert_allclose(
        best_covariance(torch.eye(4, 3) * norms), norms.diag() / 8, atol=1e-5
    )


def test_the_prior_is_least_at_the_squared_nuclear_norm():
    w, prior = weights(), TaskCovariance(5).double()
    assert prior(w) == pytest.approx(5 * w.square().sum().item())
    prior.update(w)
    least = prior(w)
    assert least == pytest.approx(torch.linalg.svdvals(w).sum().item() ** 2, rel=1e-5)
    for seed in range(1, 20):
        prior.update(weights(seed))
        assert prior(w) > least


def test_a_singular_gram_matrix_is_survived():
    prior, w = TaskCovariance(3), torch.ones(4, 3)
    prior.update(w)
    assert prior(w) == pytest.approx(12, rel=0.01)


@pytest.mark.parametrize(
    ("training", "validation", "expected"),
    [
        ((1, 0.5), (1, 0.8), 0.7),
        ((1, 1), (1, 1), dynamic.LEAST_COEFFICIENT),
        (
            (1, 1.5),
            (1, 1.8),
            dynamic.LEAST_COEFFICIENT,
        ),  # as printed, two rises would count as progress
        ((1, 0.1), (1, 0.1), 1),
    ],
)
def test_dynamic_coefficient(training, validation, expected):
    mu = 10 * dynamic.trend(torch.tensor(training), torch.tensor(validation))
    assert dynamic.coefficients(mu, torch.tensor(0.3)) == pytest.approx(expected)


def test_a_task_that_was_turned_down_comes_back():
    stalling = [0.7] * 5 + [0.5, 0.3, 0.2]
    curves = [[1, 0.7 * 0.8**turn, error] for turn, error in enumerate(stalling)]
    seen = review(BALANCERS["dynamic"](AUXILIARY), curves, curves)
    assert seen[4].tolist() == pytest.approx([1, 1, dynamic.LEAST_COEFFICIENT])
    assert seen[-1].tolist() == [1, 1, 1]


def test_the_stopping_criterion_shrinks_while_the_loss_falls_fast():
    slow, fast = torch.tensor([0.53, 0.52, 0.51, 0.5]), torch.tensor([2, 1.5, 1, 0.5])
    validation = torch.tensor([0.6])
    assert stopping.criterion(slow, validation) == pytest.approx(2 / 0.06 * 0.2, rel=1e-4)
    assert stopping.criterion(fast, validation) == pytest.approx(2 / 3 * 0.2)


def test_a_stopped_task_stays_stopped_and_a_main_task_never_stops():
    training = [[0.5, 0.8**turn, error] for turn, error in enumerate([0.5] * 4 + [0.2, 0.1])]
    validation = [[0.9, row[1], 0.9 if turn < 4 else 0.1] for turn, row in enumerate(training)]
    seen = review(BALANCERS["stopping"](AUXILIARY), training, validation)
    assert seen[2:].round(3).tolist() == [[1, 1, 1]] + [[1, 1, 0]] * 3


def test_kendall_finds_each_tasks_variance_and_ignores_a_task_without_labels():
    balancer, zeros = BALANCERS["kendall"](AUXILIARY), torch.zeros(3)
    residual, entropy = 0.6, 0.9
    losses = Losses(
        torch.tensor([residual**2 / 2, entropy, 0]), zeros, zeros, torch.tensor([0.5, 0.5, 0])
    )
    assert balancer(losses).sum().item() == pytest.approx(residual**2 / 2 + entropy)
    optimizer = torch.optim.SGD(balancer.parameters(), 0.05)
    for _ in range(200):
        optimizer.zero_grad()
        balancer(losses).sum().backward()
        optimizer.step()
    assert (1 / balancer.factors()).tolist() == pytest.approx(
        [residual**2, 2 * entropy, 1], rel=1e-3
    )


def guided_factors(size, fitted=None, steps=100):
    """At each step, where the side gradient has this size and the validation shortfall is 1."""
    balancer, ones, factors = BALANCERS["guided"](AUXILIARY), torch.ones(1, 3), []
    for _ in range(30 * (fitted is not None)):
        balancer.review(Progress(ones, ones, ones, 0.1, ones.new_tensor([fitted, 0, 0])))
    for step in range(steps):
        balancer.steer(step, steps, lambda: torch.tensor(size))
        factors.append(balancer.factors().tolist())
    return np.array(factors)


@pytest.mark.parametrize(
    ("fitted", "share"),
    [
        (None, guided.LEAST_SHARE),
        (np.nan, guided.LEAST_SHARE),  # no validation labels
        (1.2, guided.LEAST_SHARE),  # it is short of steps
        (1 - np.mean(guided.GAPS), (guided.LEAST_SHARE + guided.MOST_SHARE) / 2),
        (0.0, guided.MOST_SHARE),  # it knows its few labels by heart
    ],
)
def test_the_side_gradient_is_bounded_by_the_main_tasks_need_and_ends_before_it(fitted, share):
    factors = guided_factors(30.0, fitted)
    assert (factors[:, 0] == 1).all()
    assert factors[:40, 1:] * 30 == pytest.approx(share)
    assert factors[90:, 1:] == pytest.approx(guided.FADED)


def test_a_side_task_counts_only_while_it_learns_what_carries_over():
    balancer, (training, validation) = (
        BALANCERS["guided"](AUXILIARY),
        map(torch.tensor, overfitting()),
    )
    for errors, counts in ((validation, [True, False]), (training, [True, True])):
        balancer.review(Progress(training, errors, errors, 0.5, training[-1]))
        balancer.steer(0, 100, lambda: torch.tensor(1.0))
        assert (balancer.factors()[1:] > 0.1).tolist() == counts


@pytest.mark.parametrize("size", [1e-6, 0.0, np.nan])
def test_a_faint_side_gradient_is_not_amplified(size):
    assert 0 < guided_factors(size).min() <= guided_factors(size).max() <= 1
