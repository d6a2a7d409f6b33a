import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from manyhead.nets import distance
from manyhead.nets.distance import Cues, Distance, principal_axes
from manyhead.tasks.drift import STRANGENESS


def test_squared_distances_are_those_of_probabilistic_pca(monkeypatch):
    monkeypatch.setattr(distance, "LEAST_VARIANCE", 0)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 50)) @ rng.normal(size=(50, 50))
    rows, others = rows - rows.mean(0), rng.normal(size=(5, 50))
    axes, along, beyond = (one.numpy() for one in principal_axes(torch.tensor(rows), 20))
    expected = (others @ PCA(20).fit(rows).get_precision() * others).sum(1)
    assert (others @ axes) ** 2 @ along + others**2 @ beyond == pytest.approx(expected, rel=0.002)


def test_either_cue_raises_the_distance_and_neither_hides_the_other():
    torch.manual_seed(0)

    def cues(count, shift=0.0, doubt=0.0):
        layers = [torch.randn(count, 8).exp(), torch.randn(count, 40) + shift]
        return Cues(layers, torch.randn(count, 1) + doubt)

    measure = Distance(cues(1000), cues(1000), cues(200))
    limit = measure(cues(1000))["distance"][:, STRANGENESS].quantile(0.98)
    for odd in (cues(100, shift=2), cues(100, doubt=7), cues(100, shift=2, doubt=-20)):
        assert (measure(odd)["distance"][:, STRANGENESS] > limit).all()


def test_a_new_subject_is_not_lost_among_the_earlier_layers():
    torch.manual_seed(0)

    def cues(count, subject=0.0):
        background = torch.randn(count, 1).mul(0.5).exp()  # which all earlier layers follow
        earlier = [torch.randn(count, 40) * background for _ in range(4)]
        return Cues([*earlier, torch.randn(count, 200) + subject], torch.randn(count, 1))

    measure = Distance(cues(1000), cues(1000), cues(200))
    like, new = (measure(c)["distance"][:, STRANGENESS] for c in (cues(1000), cues(200, 0.7)))
    assert (new > like.quantile(0.98)).float().mean() > 0.7


def test_what_only_augmentation_showed_has_drifted_and_is_not_strange():
    torch.manual_seed(0)

    def cues(count, zoom):
        return Cues([torch.randn(count, 20) + zoom], torch.randn(count, 1))

    measure = Distance(cues(1000, 6 * torch.rand(1000, 1)), cues(1000, 0), cues(200, 0))
    strangeness, drift = measure(cues(100, 3))["distance"].median(0).values
    assert strangeness < 1.5
    assert drift > 5


def test_rounding_is_no_distance_from_crops_that_are_all_alike():
    torch.manual_seed(0)
    same = Cues([torch.rand(16).expand(8, -1), torch.randn(8).expand(8, -1)], torch.ones(8, 1))
    rounded = Cues([one * (1 + 1e-6) for one in same.layers], same.uncertainty + 1e-6)
    measure = Distance(same, same, same)
    torch.testing.assert_close(
        *(measure(c)["distance"] for c in (same, rounded)), atol=0.01, rtol=0
    )
