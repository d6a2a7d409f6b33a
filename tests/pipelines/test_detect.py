"""The detector's parts against brute force, and a trained one against pycocotools."""

import json
import shutil
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
from helpers import metric, recipe_for
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from signs import SHAPES, SIZE, write_signs

import manyhead
from manyhead import geometry
from manyhead.data.dataset import open_dataset
from manyhead.data.scenes import by_image
from manyhead.nets.targets import BoxLabels
from manyhead.pipelines.detect.assignment import CELLS_PER_OBJECT, assign
from manyhead.pipelines.detect.heads import (
    BINS,
    NEAREST,
    OUTLINE_GRID,
    Mixture,
    OutlineHead,
    decode_boxes,
)
from manyhead.pipelines.detect.loader import mosaics, on_grids
from manyhead.pipelines.detect.selection import select
from manyhead.pipelines.detect.settings import Detector
from manyhead.recipe import Trunk, read_recipe
from manyhead.runtime.graph import Graph
from manyhead.runtime.manifest import Stage, read_manifest
from manyhead.tasks import Calibration, Outline
from manyhead.tasks.boxes import Boxes
from manyhead.training.calibrating import calibrate
from manyhead.training.quantize import quantize

SEEDS = st.integers(0, 2**31)


def random_boxes(rng, count, side=64):
    corners = rng.uniform(0, side - 20, (count, 2))
    return np.hstack([corners, corners + rng.uniform(4, 20, (count, 2))])


def drawn(xyxy, **labels):
    none = np.zeros(len(xyxy), bool)
    return Boxes(np.array(xyxy, np.float32), none, none, True, labels)


@given(SEEDS)
def test_suppression_is_greedy_and_within_a_class(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = random_boxes(rng, 30, side=30), rng.random((30, 3))
    expected = []
    for index in range(3):
        kept = []
        for one in np.argsort(-scores[:, index]):
            overlap = geometry.iou(boxes[[one]], boxes[kept]).max(initial=0)
            if scores[one, index] >= 0.3 and overlap <= 0.5:
                kept.append(one)
        expected += [(one, index) for one in kept]
    found = select(boxes, scores, 0.3, 0.5)
    assert sorted(zip(found.candidates, found.classes, strict=True)) == sorted(expected)
    assert (np.diff(found.scores) <= 0).all()


def test_nested_and_thin_objects_each_get_cells_and_crowds_are_no_background():
    line = torch.arange(4.0, 64, 8)
    centres = torch.cartesian_prod(line, line)
    xyxy = torch.tensor([[[0, 0, 40, 40], [8, 8, 24, 24], [47, 0, 49, 40], [0, 48, 64, 64.0]]])
    single, complete = torch.tensor([[True, True, True, False]]), torch.tensor([True])
    truth = BoxLabels(
        xyxy=xyxy, single=single, drawn=single, crowd=~single, complete=complete, labels={}
    )
    guesses = torch.cat([centres - 8, centres + 8], -1)[None]
    found = assign(torch.full((1, 64), 0.5), guesses, centres, truth)
    assert all(0 < (found.objects == one).sum() <= CELLS_PER_OBJECT for one in range(3))
    assert len(found.cells.unique()) == len(found.cells)
    assert found.judged[0].tolist() == (centres[:, 1] < 48).tolist()


@given(SEEDS)
def test_any_object_is_whole_in_a_region_that_shows_it_large_enough(seed):
    rng = np.random.default_rng(seed)
    stage = Stage(name="main", view="tiles", size=(384, 384), tasks=(), trunk=Trunk())
    extent, side = tuple(rng.integers(500, 9000, 2).tolist()), 2 ** rng.uniform(4, 8.9)
    corner = rng.uniform(0, np.subtract(extent, side))
    regions = Detector().regions(stage, extent)
    low, high = np.hsplit(geometry.extents(regions, stage.size), 2)
    holds = ((low <= corner) & (corner + side <= high)).all(1)
    assert side / geometry.scale_of(regions)[holds].min() >= 16


def test_a_side_is_the_mean_of_its_bins_and_its_deviation_their_spread():
    bins = torch.full((4, BINS), -50.0)
    bins[:, [2 - NEAREST, 4 - NEAREST]] = 0
    boxes, deviations = decode_boxes(bins, torch.tensor([100.0, 60]), torch.tensor([8.0]))
    assert boxes.tolist() == pytest.approx([76, 36, 124, 84])
    assert deviations.tolist() == pytest.approx([8] * 4, rel=0.01)


def test_each_cell_of_an_object_mixes_that_object_s_terms():
    torch.manual_seed(0)
    stage = Stage(name="main", size=(32, 32), tasks=(), trunk=Trunk())
    head = OutlineHead({"outline": Outline()}, 4, stage)
    owners = torch.tensor([0] * 7 + [2] * CELLS_PER_OBJECT + [3] * 5)
    raw = Mixture(
        torch.randn(len(owners), 1, 1, head.outputs),
        torch.randn(4, head.outputs, OUTLINE_GRID**2),
        owners,
    )
    logits = torch.einsum("ct,ctp->cp", raw.coefficients[:, 0, 0], raw.terms[owners])
    inside = torch.ones(len(owners), 1, OUTLINE_GRID, OUTLINE_GRID)
    expected = -torch.nn.functional.logsigmoid(logits).mean(-1, keepdim=True)
    torch.testing.assert_close(head.terms(raw, inside).error, expected)


@given(SEEDS)
def test_a_mosaic_s_boxes_cover_just_the_pixels_of_its_objects(seed):
    rng = np.random.default_rng(seed)
    boxes, pixels = random_boxes(rng, 5).round(), torch.zeros(5, 1, 64, 64)
    for image, (x0, y0, x1, y1) in zip(pixels, boxes.astype(int), strict=True):
        image[:, y0:y1, x0:x1] = 1
    pieced, labels = mosaics(pixels, [drawn([box]) for box in boxes], rng.integers(16, 48, (5, 2)))
    for image, own in zip(pieced, labels, strict=True):
        painted = torch.zeros_like(image)
        for x0, y0, x1, y1 in own.xyxy.astype(int):
            painted[:, y0:y1, x0:x1] = 1
        assert torch.equal(painted, image)


def test_an_outline_s_grid_holds_its_share_of_the_box():
    wedge = np.array([[10, 10], [50, 10], [10, 30], [np.nan, np.nan]])
    labels = np.stack([wedge, np.full_like(wedge, np.nan)])
    known, missing = on_grids(drawn([[10, 10, 50, 30]] * 2, outline=labels))
    assert known.mean() == pytest.approx(0.5, abs=0.02)
    assert (known[0, 0], known[-1, -1]) == (1, 0)
    assert np.isnan(missing).all()


def test_init_s_detector_learns_classes_boxes_outlines_and_points(signs):
    data, model = signs
    found = manyhead.evaluate(model, data)
    assert manyhead.load(model).manifest.pipeline == "detect"
    assert all(metric(found, "objects", f"ap {name}") > 0.8 for name in SHAPES)
    assert metric(found, "outline", "ap") > 0.8
    assert metric(found, "landmarks", "error_px") < 4
    assert metric(found, "objects", "coverage") == pytest.approx(0.9, abs=0.08)


@pytest.mark.parametrize(("task", "kind"), [("objects", "bbox"), ("outline", "segm")])
def test_its_average_precision_is_that_of_pycocotools(signs, task, kind):
    data, folder = signs
    model, truth = manyhead.load(folder, threshold=0.001), COCO(data / "test.json")
    answers = [
        {
            "image_id": image["id"],
            "category_id": list(SHAPES).index(one["category"]["label"]),
            "score": one["score"],
            "bbox": [*one["box"][:2], *geometry.box_sides(np.array(one["box"]))],
            "segmentation": one["outline"]["rle"],
        }
        for image in truth.dataset["images"]
        for one in model.predict(data / image["file_name"]).to_dict()["objects"]
    ]
    theirs = COCOeval(truth, truth.loadRes(answers), kind)
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    ours = manyhead.evaluate(folder, data)
    found = [metric(ours, task, name) for name in ("ap50_95", "ap")]
    assert found == pytest.approx(theirs.stats[:2], abs=0.005)


def first_with_objects(data):
    document = json.loads((data / "test.json").read_text())
    first = document["annotations"][0]["image_id"]
    return data / f"{first}.png", [a for a in document["annotations"] if a["image_id"] == first]


def test_given_boxes_get_the_classes_and_outlines_of_their_objects(signs):
    (image, truths), model = first_with_objects(signs[0]), manyhead.load(signs[1])
    boxes = [np.cumsum(np.reshape(one["bbox"], (2, 2)), 0).ravel() for one in truths]
    for one, truth in zip(model.predict(image, boxes).objects, truths, strict=True):
        assert one["category"]["label"] == list(SHAPES)[truth["category_id"]]
        outline = mask.frPyObjects(truth["segmentation"], *SIZE[::-1])
        assert mask.iou([one["outline"]["rle"]], outline, [0]) > 0.6


def test_tiles_find_each_object_of_a_large_image_once(signs, tmp_path):
    folder = shutil.copytree(signs[1], tmp_path / "tiled")
    manifest = read_manifest(folder)
    stage = manifest.primary.but(view="tiles")
    manifest.but(stages=(stage,)).save(folder)
    # Each copy fills one tile, so the tiles around it see its objects cut off.
    tiles = geometry.extents(manifest.detector.tilings(stage, (400, 270))[-1], stage.size)
    places = tiles[[0, len(tiles) // 2 + 3, -1], :2].round().astype(int).tolist()
    model, (image, truths) = manyhead.load(folder), first_with_objects(signs[0])
    large = Image.fromarray(np.random.default_rng(0).integers(90, 130, (270, 400, 3), np.uint8))
    for place in places:
        large.paste(Image.open(image), tuple(place))
    corners = np.array([np.add(one["bbox"][:2], place) for place in places for one in truths])
    expected = np.hstack([corners, corners + [one["bbox"][2:] for one in truths] * len(places)])
    overlaps = geometry.iou(np.array([one.box for one in model.predict(large).objects]), expected)
    assert (overlaps > 0.5).sum(0).tolist() == [1] * len(expected)
    assert len(overlaps) == len(expected)


@given(st.integers(20, 3000), st.integers(20, 3000), st.floats(1, 2))
def test_an_image_is_stretched_towards_the_input_s_shape_and_no_further(width, height, most):
    stage = Stage(name="main", size=(96, 64), tasks=(), trunk=Trunk())
    (region,) = Detector(stretch=most).regions(stage, (width, height))
    shown = geometry.apply_to_boxes(geometry.invert(region), np.array([[0, 0, width, height]]))[0]
    sides, needed = geometry.box_sides(shown), width / height / (96 / 64)
    assert geometry.box_centres(shown) == pytest.approx((48, 32))
    assert (sides / (96, 64)).max() == pytest.approx(1)
    assert width / height / (sides[0] / sides[1]) == pytest.approx(np.clip(needed, 1 / most, most))


def test_the_answers_for_a_stretched_image_are_stretched_with_it(signs, tmp_path):
    folder = shutil.copytree(signs[1], tmp_path / "stretching")
    manifest = read_manifest(folder)
    manifest.but(detector=manifest.detector.but(stretch=2), familiarity=None).save(folder)
    model, image = manyhead.load(folder), np.asarray(Image.open(first_with_objects(signs[0])[0]))
    plain, wide = (model.predict(one).objects for one in (image, image.repeat(2, 1)))
    assert len(plain) == len(wide) > 0
    for one, other in zip(plain, wide, strict=True):
        assert other.box == pytest.approx(np.multiply(one.box, (2, 1, 2, 1)), abs=0.01)
        assert other.box_radius == pytest.approx(np.multiply(one.box_radius, (2, 1, 2, 1)), 0.01)
        tips = [np.array(own["landmarks"]["xy"]) for own in (one, other)]
        assert tips[1] == pytest.approx(tips[0] * (2, 1), abs=0.05, nan_ok=True)
        narrow, stretched = (mask.decode(own["outline"]["rle"]) for own in (one, other))
        assert (narrow.repeat(2, 1) != stretched).sum() < 0.1 * stretched.sum()


def test_three_validation_images_get_help_with_the_thresholds(signs, tmp_path):
    model = manyhead.load(shutil.copytree(signs[1], tmp_path / "few"))
    dataset = open_dataset(*read_recipe(signs[1].parent / "recipe.toml"))
    val, held_out = (by_image(dataset.splits[name]) for name in ("val", "calibration"))
    few = {"val": [*chain(*val[:3])], "calibration": [*chain(*held_out[:10])]}
    model.calibration["objects"] = Calibration()
    calibrate(model, replace(dataset, splits=dataset.splits | few))
    assert len(model.calibration["objects"].thresholds) == len(SHAPES)


def test_int8_leaves_scores_and_boxes_their_digits(signs, tmp_path):
    stage, path = read_manifest(signs[1]).primary, tmp_path / "int8.onnx"
    pixels = np.stack([Image.open(signs[0] / f"{number}.png") for number in range(16)])
    quantize(signs[1] / "main.onnx", path, stage, pixels)
    found = Graph(path, stage)(pixels)["objects"]
    assert len(np.unique(found["scores"])) > 1000
    assert len(np.unique(found["boxes"][..., 2])) > 1000


def test_unusable_boxes_and_polygons_are_counted_and_cost_only_themselves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the sheet
    path = write_signs(tmp_path, 20) / "train.json"
    document = json.loads(path.read_text())
    good, sound = document["annotations"][0], len(document["annotations"])
    broken = [{"bbox": [5, 5, 0, 9]}, {"bbox": [30, 30, -9, -9]}, {}]
    broken.append({"bbox": [1, 1, 9, 9], "segmentation": [[1, 1, 9, 9]]})
    document["annotations"] += [good | one | {"id": -i} for i, one in enumerate(broken)]
    path.write_text(json.dumps(document))
    found = manyhead.check(recipe_for(tmp_path, tmp_path / "recipe.toml"))
    causes = " ".join(problem.cause for problem in found.problems if not problem.fatal)
    assert all(word in causes for word in ("empty", "inverted", "duplicate", "2 points"))
    outlines, boxes = (
        sum(count for split, count in found.labels[name].items() if split != "test")
        for name in ("outline", "category")
    )
    assert (outlines, boxes) == (sound, sound + 1)
