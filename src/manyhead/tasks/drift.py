"""How far an input is from the training data, and how error bars grow with that.

A graph gives two distances for each region, along a last axis, in deviations of held-out data:

- Its *strangeness* is from all that training showed, augmentation included, and counts the
  network's own uncertainty. It says whether the network can cope, and decides the mark.
- Its *drift* is from the data as it is. Error bars were calibrated on such data alone, so they
  widen with this, also where the network copes.
"""

import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from pydantic import NonNegativeFloat

from manyhead.geometry import Array
from manyhead.namespaces import namespace_of
from manyhead.settings import Settings

FAMILIARITY = "(familiarity)"
"""Among the tasks' estimates: the (2,) `distance`, and an `embedding` to compare inputs by."""

STRANGENESS, DRIFT = range(2)
MARKED_SHARE = 0.02  # of inputs like the held-out ones
FEWEST_FOR_LIMIT = 4  # groups
STANDARD_LIMIT = 3.0  # where there are fewer
MOST_DRIFT = 20.0
START_MARGIN = 2.0  # standard errors above the median drift, which few groups show only roughly
GROWTHS = np.geomspace(0.05, 1, 30)
MOST_IF_UNMARKED = 2.0  # where the network copes, errors stop growing long before the drift does
MOST_COST = 0.05  # the share by which widening may widen the mean error bar on like data
LEAST_UNMARKED = 0.25  # of a kind of harder images, to stand for it
FLOOR_QUANTILE = 0.75


_FLOATS = SimpleNamespace(
    minimum=min,
    maximum=max,
    logical_not=operator.not_,
    where=lambda condition, one, other: one if condition else other,
    astype=lambda value, dtype: float(value),
)


def _unpacked(distances: Array) -> tuple[Any, Any, Any]:
    """A namespace, the strangeness and the drift.

    Those of one input are floats: NumPy's calls on them would add 2% to a small model's time.
    """
    if isinstance(distances, np.ndarray) and distances.ndim == 1:
        strangeness, drift = distances.tolist()
        return _FLOATS, strangeness, drift
    return namespace_of(distances), distances[..., STRANGENESS], distances[..., DRIFT]


def as_column(values: Array | float) -> Array | float:
    """What `Widening.at` gives, to be broadcast over each input's own last axis."""
    return values if isinstance(values, float) else values[..., None]


class Familiarity(Settings):
    limit: float
    """The strangeness above which an input is marked."""

    def marks(self, distances: Array) -> Array:
        xp, strangeness, _ = _unpacked(distances)
        marked: Array = xp.logical_not(strangeness <= self.limit)  # as NaN is
        return marked


class Widening(Settings):
    start: float = 0
    """The drift from which on error bars grow."""
    growth: NonNegativeFloat = 0.0
    """The share by which they grow for each unit of drift."""
    floor: NonNegativeFloat = 0
    """The least deviation of a marked input, about which a network may be absurdly sure."""

    def factors(self, distances: Array) -> Array:
        xp, _, drift = _unpacked(distances)
        beyond: Array = xp.minimum(xp.maximum(drift - self.start, 0), MOST_DRIFT)
        return 1 + self.growth * beyond

    def at(self, distances: Array, familiarity: Familiarity) -> tuple[Array, Array]:
        """The factor on deviations at these distances, and their floor before it."""
        xp, marked = _unpacked(distances)[0], familiarity.marks(distances)
        factors = self.factors(distances)
        factors = xp.where(marked, factors, xp.minimum(factors, MOST_IF_UNMARKED))
        return factors, self.floor * xp.astype(marked, distances.dtype)

    def from_median_of(self, distances: Array) -> Widening:
        """For a setting with these (N, 2) distances. Beyond its median, the shape is as before."""
        median = np.median(distances, 0)
        growth = self.growth / float(self.factors(median))
        return self.but(start=max(self.start, float(median[DRIFT])), growth=growth)


def fit_familiarity(groups: Sequence[Array]) -> Familiarity:
    """From each held-out group's (N, 2) distances. Every group weighs the same.

    A few dozen groups cannot show so high a quantile, so the limit is at least that of a normal
    distribution's prediction interval, with the spread of the upper half.
    """
    from scipy.special import stdtrit  # slow to import

    if len(groups) < FEWEST_FOR_LIMIT:
        return Familiarity(limit=STANDARD_LIMIT)
    values, count = np.concatenate(groups)[:, STRANGENESS], len(groups)
    weights = np.concatenate([np.full(len(group), 1 / len(group)) for group in groups])
    shares = [0.5, 1 - MARKED_SHARE]
    usual, highest = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    spread = np.sqrt(2 * np.average(np.square((values - usual).clip(0)), weights=weights))
    reach = stdtrit(count - 1, 1 - MARKED_SHARE) * np.sqrt((count + 1) / (count - 1))
    return Familiarity(limit=max(highest, usual + reach * spread))


class Misses(NamedTuple):
    """Held-out labels. Each has its error in predicted deviations, and its image's distances."""

    errors: Array
    distances: Array


def fit_widening(
    like: Misses, harder: Sequence[Misses], familiarity: Familiarity, level: float, groups: int
) -> Widening:
    """The least at which error bars that hold on `like` images hold on each kind of `harder` ones.

    Growth ends where it would make error bars on like data too wide. That is from so many `groups`.
    """
    plain = np.quantile(like.errors, level)
    start = np.median(like.distances[:, DRIFT]) + START_MARGIN / np.sqrt(groups)
    found = Widening(start=start, growth=GROWTHS[0])
    judged = [_to_judge_by(kind, familiarity) for kind in harder]
    for tried in (found.but(growth=growth) for growth in GROWTHS.tolist()):
        widths = tried.at(like.distances, familiarity)[0]
        factor = np.quantile(like.errors / widths, level)
        if factor * widths.mean() > (1 + MOST_COST) * plain:
            break
        found = tried
        held = (one.errors <= factor * tried.at(one.distances, familiarity)[0] for one in judged)
        if all(own.mean() >= level for own in held):
            break
    return found


def _to_judge_by(kind: Misses, familiarity: Familiarity) -> Misses:
    """The unmarked ones, which users go by, unless they are only the few that barely drifted."""
    unmarked = ~familiarity.marks(kind.distances)
    return Misses(*(own[unmarked] for own in kind)) if unmarked.mean() >= LEAST_UNMARKED else kind
