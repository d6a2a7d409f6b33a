import numpy as np
import pytest
import torch

from manyhead import geometry
from manyhead.recipe import Augment, Recipe
from manyhead.tasks import Category, Field, Mask, Number, Points
from manyhead.training import augment
from manyhead.training.loader import Order

SIZE, COUNT = (32, 32), 24


@pytest.fixture
def changes():
    regions = geometry.around(np.tile([0, 0, 40, 40], (COUNT, 1)), SIZE)
    settings = Augment(mirror=True, rotate=60, zoom=(1, 1.5))
    altered, rng = np.arange(COUNT) > 3, np.random.default_rng(0)
    return augment.draw_changes(regions, np.full((COUNT, 2), 20), SIZE, settings, altered, rng)


def mirrored(changes):
    flips = geometry.determinant(changes.regions) < 0
    assert 0 < flips.sum() < COUNT
    return flips


def windows(plane):
    return torch.from_numpy(np.tile(plane.astype(np.float32), (COUNT, 1, 1, 1)))


def test_points_follow_their_pixels_and_swap_sides(changes):
    task = Points(names=("left", "right"), mirror=(("left", "right"),))
    xy = np.array([[15.5, 18.5], [24.5, 21.5]])
    centres = np.dstack(np.meshgrid(np.arange(40), np.arange(40))) + 0.5
    blobs = np.exp(-np.square(centres[:, :, None] - xy).sum(-1) / 4)
    crops = augment.resample(windows(blobs), changes.regions, SIZE).numpy()
    seen = np.einsum("bkyx,yxc->bkc", crops / crops.sum((2, 3), keepdims=True), centres[:32, :32])
    seen[mirrored(changes)] = seen[mirrored(changes), ::-1]
    labels = np.tile(np.column_stack([xy, [1, 1]]), (COUNT, 1, 1))
    np.testing.assert_allclose(augment.move_label(task, labels, changes)[..., :2], seen, atol=0.05)


def test_sided_classes_swap_in_categories_and_masks(changes):
    sided = {"classes": ("front", "left", "right"), "mirror": (("left", "right"),)}
    labels = augment.move_label(Category(**sided), np.ones((COUNT, 1)), changes)
    masks = augment.move_planes(Mask(**sided), windows(np.ones((40, 40, 1))), changes.regions, SIZE)
    assert labels[:, 0].tolist() == masks[:, 0, 16, 16].tolist() == (1 + mirrored(changes)).tolist()


def test_classes_of_unknown_sides_are_not_learned_from_mirror_images(changes):
    unknown = {"classes": ("1", "2"), "sided": True}
    labels = augment.move_label(Category(**unknown), np.ones((COUNT, 1)), changes)
    masks = augment.move_planes(
        Mask(**unknown), windows(np.ones((40, 40, 1))), changes.regions, SIZE
    )
    assert np.isnan(labels[:, 0]).tolist() == mirrored(changes).tolist()
    assert masks[:, 0, 16, 16].isnan().tolist() == mirrored(changes).tolist()


def test_vectors_turn_with_the_image(changes):
    slope = np.arange(40)[None, :, None] * 0.6 + np.arange(40)[:, None, None] * 0.8
    crops = augment.resample(windows(slope), changes.regions, SIZE)[:, 0]
    gradient = torch.stack(
        [crops[:, 16, 17] - crops[:, 16, 16], crops[:, 17, 16] - crops[:, 16, 16]], 1
    )
    field = windows(np.full((40, 40, 2), (0.6, 0.8)))
    vectors = augment.move_planes(Field(channels=2, vectors=True), field, changes.regions, SIZE)
    torch.testing.assert_close(
        vectors[:, :, 16, 16], gradient / gradient.norm(dim=1, keepdim=True), atol=1e-3, rtol=0
    )


def test_a_number_is_not_learned_from_images_that_may_have_changed_it(changes):
    sizes, ages = (
        augment.move_label(Number(invariant=i), np.ones((COUNT, 1)), changes) for i in (False, True)
    )
    assert np.isnan(sizes[:, 0]).tolist() == changes.altered.tolist()
    assert not np.isnan(ages).any()
    np.testing.assert_allclose(changes.regions[:4, :, :2], np.tile(np.eye(2) * 1.25, (4, 1, 1)))
    assert (changes.gain[:4] == 1).all()


def test_points_without_known_pairs_cannot_be_mirrored():
    tasks = {"p": {"kind": "points", "names": ["a", "b"]}}
    with pytest.raises(ValueError, match="mirror pairs"):
        Recipe(sources=[{"path": "."}], tasks=tasks, augment={"mirror": True})


def test_each_item_is_drawn_by_its_weight():
    order = Order(np.array([0.5, 0.5, 0, 2] * 4), 4, seed=0)
    drawn = np.bincount(np.concatenate([order[step] for step in range(3)])).reshape(4, 4)
    assert (drawn[:, 0] + drawn[:, 1]).tolist() == [1] * 4
    assert drawn[:, 2:].tolist() == [[0, 2]] * 4


def test_colours_change_alike_on_any_device():
    pixels, matrices = torch.rand(2, 3, 5, 7), np.random.default_rng(0).normal(size=(2, 3, 4))
    expected = augment.recolour(pixels, matrices)
    torch.testing.assert_close(augment.recolour_on_cpu(pixels, matrices), expected)
