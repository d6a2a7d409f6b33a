"""Blocks are cut, and put together again, where SciPy says that they lie."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import ndimage

from manyhead import InputError
from manyhead.data.cache import Cache
from manyhead.data.images import Picture
from manyhead.data.volumes import grid_of
from manyhead.geometry import region
from manyhead.pipelines.volumes.blocks import Blocks
from manyhead.pipelines.volumes.loader import BlockLoader
from manyhead.pipelines.volumes.network import VolumeNetwork
from manyhead.pipelines.volumes.predict import VolumesPredictor
from manyhead.recipe import Augment, Input, Trunk, parse_recipe
from manyhead.runtime.manifest import Stage
from manyhead.runtime.runner import Runner
from manyhead.tasks import Field, Mask
from manyhead.training.crops import Crop, Slab, stack
from manyhead.training.hardware import Hardware

TRUNK = Trunk(name="unet3d", strides=((2, 2, 1), (2, 2, 2)), neck=16)
TASKS = {
    "field": Field(),
    "side": Mask(classes=("background", "left", "right"), mirror=(("left", "right"),)),
}
STAGE = Stage(name="main", view="tiles", size=(16, 24), slices=8, tasks=tuple(TASKS), trunk=TRUNK)
SPACING = np.array([1.0, 1.0, 2.0])
GEOMETRY = Augment(rotate=40, zoom=(0.8, 1.2), mirror=True, light=0, blur=0, erase=0)


def smooth(shape):
    """(slices, rows, columns, 1)"""
    noise = np.random.default_rng(0).normal(size=(*shape, 1))
    return ndimage.gaussian_filter(noise, (3, 3, 3, 0)).astype(np.float32) * 10


@pytest.fixture
def loaded(tmp_path):
    volume, cache = smooth((30, 50, 44)), Cache(tmp_path)
    planes, sides = (
        np.array([cache.put_pyramid(plane, range(1)) for plane in own])
        for own in (volume, (volume > 0).astype(np.float32))
    )
    slab = Slab(planes, {"field": planes, "side": sides}, centre=15, scale=1)
    crop = Crop(
        region((22, 25), (1, 1), STAGE.size), planes[:1], dict.fromkeys(TASKS, 0), slab=slab
    )
    network, hardware = VolumeNetwork(STAGE, TASKS, 8), Hardware(torch.device("cpu"), False)
    loader = BlockLoader(stack([crop], STAGE, TASKS), cache, network, GEOMETRY, hardware)
    loader.spacing = SPACING
    yield volume[..., 0], loader
    cache.close()


def test_without_augmentation_a_block_is_the_stored_voxels(loaded):
    volume, loader = loaded
    (pixels,) = loader.batch(np.array([0]), None).front
    np.testing.assert_allclose(pixels[0], volume[11:19, 13:37, 14:30], atol=1e-5)


def test_voxels_and_labels_turn_together_in_three_dimensions(loaded):
    (volume, loader), indices = loaded, np.zeros(12, int)
    changes = loader.changes(indices, np.random.default_rng(0))
    fields, sides = (target.values for target in loader.targets(indices, changes))
    offsets = np.indices((8, 24, 16))[::-1].reshape(3, -1).T - (7.5, 11.5, 3.5)
    rows = zip(changes.blocks, loader.pixels(indices, changes), fields, sides, strict=True)
    for block, pixels, field, side in rows:
        places = offsets @ block[:, :3].T + block[:, 3] - 0.5
        expected = ndimage.map_coordinates(volume, places.T[::-1], order=1)
        np.testing.assert_allclose(pixels.ravel(), expected, atol=1e-4)
        np.testing.assert_allclose(field.ravel(), expected, atol=1e-4)
        inside = ndimage.map_coordinates(1.0 * (volume > 0), places.T[::-1], order=1) > 0.5
        named = 2 if np.linalg.det(block[:, :3]) < 0 else 1
        assert (side.numpy().ravel() == inside * named).mean() > 0.999
        in_millimetres = SPACING[:, None] * block[:, :3] / SPACING
        assert np.ptp(np.linalg.svd(in_millimetres, compute_uv=False)) < 1e-6
    assert np.abs(changes.blocks[:, 2, :2]).max() > 0.1
    assert len(set(np.sign(np.linalg.det(changes.blocks[..., :3])))) == 2


def test_thick_slices_are_not_tilted(loaded):
    _, loader = loaded
    loader.spacing = np.array([1.0, 1.0, 5.0])
    blocks = loader.changes(np.zeros(12, int), np.random.default_rng(0)).blocks
    np.testing.assert_allclose(blocks[:, 2, :2], 0, atol=1e-9)


class Echo(VolumesPredictor):
    """Its network answers with what it is shown."""

    def __init__(self, settings, stage):
        self.manifest, self.mapped = SimpleNamespace(input=settings), ["field"]
        self.options = SimpleNamespace(thorough=False, threads=1)
        self.runner = Runner(SimpleNamespace(stage=stage.but(tasks=())), {})
        self.runner.run_on_crops = self.echo

    def echo(self, pixels, regions):
        return [{"field": {"value": one.transpose(2, 0, 1).reshape(-1, 16, 1)}} for one in pixels]


def echoed(volume, spacing, stage=STAGE):
    settings = Input(slices=8, spacing=tuple(SPACING), average_mirrored=True)
    grid = grid_of(volume[..., 0].T, np.diag([*spacing, 1]), 2)
    slices = Echo(settings, stage).slices(Picture(volume, grid=grid))
    return np.stack([maps["field"]["value"] for maps, _ in slices])


@pytest.mark.parametrize("shape", [(8, 24, 16), (3, 11, 9), (9, 25, 7), (31, 70, 50)])
def test_blocks_join_to_the_volume_that_they_were_cut_from(shape):
    volume = np.random.default_rng(0).random((*shape, 1), np.float32)
    np.testing.assert_allclose(echoed(volume, SPACING), volume, atol=1e-5)


@pytest.mark.parametrize("spacing", [(0.7, 0.8, 1.1), (1.6, 1.3, 3.3), (0.4, 0.4, 2)])
@pytest.mark.parametrize("view", ["tiles", "whole"])
def test_a_ramp_comes_back_from_another_spacing_without_a_shift(spacing, view):
    ramp = np.tensordot([3, 2, 1], np.indices((24, 48, 40)), 1).astype(np.float32)[..., None]
    found = echoed(ramp, spacing, STAGE.but(view=view))
    np.testing.assert_allclose(found[4:-4, 5:-5, 5:-5], ramp[4:-4, 5:-5, 5:-5], atol=0.15)


def test_a_large_volume_has_less_overlap():
    def times_seen(shape, thorough=False):
        blocks = Blocks.of(STAGE, np.array(shape), np.ones(3), thorough)
        return len(blocks.centres) * blocks.sides.prod() / np.prod(shape)

    assert times_seen((32, 48, 16)) == 1.5**3
    assert 1 < times_seen((320, 480, 160)) < 1.6 < 7 < times_seen((320, 480, 160), thorough=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input": {"slices": 12, "scaling": "range"}}, "multiples of"),
        ({"input": {"slices": 16}}, "scaling"),
        ({"trunk": {"name": "small"}}, "unet3d"),
        ({"tasks": {"p": {"kind": "points", "names": ["a"]}}}, "lie in a slice"),
        ({"tasks": {"objects": {"kind": "objects"}}}, "3D network"),
    ],
)
def test_settings_that_make_no_3d_network_are_named(changes, message):
    document = {
        "sources": [{"path": "."}],
        "tasks": {"y": {"kind": "number"}},
        "input": {"slices": 16, "scaling": "range"},
    }
    assert parse_recipe(document, "r").pipeline == "volumes"
    with pytest.raises(InputError, match=message):
        parse_recipe(document | changes, "r")
