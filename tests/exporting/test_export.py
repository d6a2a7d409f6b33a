"""An exported graph, in bare ONNX Runtime, answers as `predict` does."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest
import skimage.data
import tiny as cases
from helpers import ROOT, write_shapes, write_table
from PIL import Image
from pycocotools import mask
from typer.testing import CliRunner

import manyhead
from manyhead.cli import app
from manyhead.commands import export as command
from manyhead.exporting.checking import agreement, check, trial_images
from manyhead.pipelines.cascade import export_grouping, grouping
from manyhead.runtime.manifest import read_manifest
from manyhead.tasks import Calibration
from manyhead.tasks.drift import Familiarity, Widening

LENIENT = command.LEAST_THRESHOLD
CALIBRATION = Calibration(
    factors={80: 1.2, 90: 1.7}, temperature=1.4, widening=Widening(growth=0.2, floor=0.05)
)


def _maps(folder):
    write_shapes(folder, 12)
    names = {"image": "image", "discs": "discs", "depth": "bars", "region": "halos"}
    rows = [{key: f"{i}_{name}.png" for key, name in names.items()} for i in range(12)]
    return write_table(folder / "maps.csv", rows), folder / "0_image.png"


FURTHER = {
    "single with a region": (
        _maps,
        {
            "tasks": {
                "discs": {"kind": "mask", "classes": ["ground", "disc"]},
                "depth": {"kind": "field"},
            }
        },
    )
}


def runner(path):
    session = onnxruntime.InferenceSession(path)
    names = [one.name for one in session.get_outputs()]
    return lambda image: dict(zip(names, session.run(None, {"image": image}), strict=True))


def photo(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def edited(model, folder, **settings):
    shutil.copytree(model, folder)
    read_manifest(folder).but(**settings).save(folder)
    return folder


def assert_agreement(model, run, images):
    """Nine values in ten of each output are within a quarter of a pixel, or its like."""
    each = [agreement(model, image, run(image), 0.25) for image in images]
    shares = {
        path: np.concatenate([one[path] for one in each if path in one]).mean()
        for path in set().union(*each)
    }
    assert shares.keys() - {"objects"} == run(images[0]).keys()
    assert {path: share for path, share in shares.items() if share < 0.9} == {}


@pytest.mark.parametrize("case", [*cases.CASES, *FURTHER])
def test_each_pipeline_answers_as_predict_or_is_refused(case, tiny_of, tmp_path, monkeypatch):
    for module in (grouping, export_grouping):  # or a barely trained BB-FCN finds nothing
        monkeypatch.setattr(module, "LEAST_RESPONSE", LENIENT)
    with mock.patch.dict(cases.CASES, FURTHER):
        tiny = tiny_of(case)
    manifest, out = read_manifest(tiny.model), tmp_path / "model.onnx"
    if manifest.input.scaling != "photo":
        with pytest.raises(manyhead.InputError, match="cannot be exported, as it reads volumes"):
            manyhead.export(tiny.model, out)
        assert not out.exists()
        return
    # Tiny models have too few labels for error bars of their own.
    calibration = dict.fromkeys(manifest.tasks, CALIBRATION)
    familiarity = Familiarity(limit=3)
    folder = edited(tiny.model, tmp_path / "m", calibration=calibration, familiarity=familiarity)
    options = {"level": 0.8} | ({"threshold": LENIENT} if "objects" in manifest.tasks else {})
    run = runner(manyhead.export(folder, out, **options))
    images = [photo(tiny.image), *list(trial_images((0, 0)))[:2]]
    assert_agreement(manyhead.load(folder, **options), run, images)
    for shape in (1, 1, 3), (2, 300, 3):
        assert run(np.zeros(shape, np.uint8)).keys() == run(images[0]).keys()


def test_a_detector_s_tiles_give_classes_outlines_and_each_class_s_points(signs, tmp_path):
    data, trained = signs
    manifest = read_manifest(trained)
    tips = manifest.tasks["landmarks"].but(of=dict.fromkeys(("panel", "gem", "bar"), ()))
    stages, tasks = (manifest.primary.but(view="tiles"),), manifest.tasks | {"landmarks": tips}
    detector = manifest.detector.but(stretch=1.2)
    folder = edited(trained, tmp_path / "tiled", stages=stages, tasks=tasks, detector=detector)
    model = manyhead.load(folder)
    (out := tmp_path / "signs.onnx").write_bytes(command.build(model))
    photos, run = [photo(data / f"{number}.png") for number in range(200, 206)], runner(out)
    mosaic = np.vstack([np.hstack(photos[:3]), np.hstack(photos[3:])])
    assert_agreement(model, run, [mosaic, mosaic[:, :110], *photos])
    outputs, objects = run(mosaic), model.predict(mosaic).objects
    has_tip = ["wedge" in one["category"]["label"] for one in objects]
    assert 0 < sum(has_tip) < len(has_tip)
    assert np.isfinite(outputs["objects.landmarks.xy"]).all((1, 2)).tolist() == has_tip
    size, counts = outputs["objects.outline.rle.size"][0], outputs["objects.outline.rle.counts"][0]
    coded = mask.frPyObjects({"size": size.tolist(), "counts": counts.tolist()}, *size)
    assert mask.iou([coded], [objects[0]["outline"]["rle"]], [False]).item() > 0.98
    assert run(np.full((70, 50, 3), 110, np.uint8))["objects.outline.rle.counts"].size == 0


def test_faces_are_within_half_a_pixel_at_any_size_and_angle(exported_faces):
    model, run = manyhead.load("faces"), runner(exported_faces)
    portrait = Image.fromarray(skimage.data.astronaut())
    crowd = np.tile(portrait.resize((150, 150)), (2, 3, 1))
    for image in map(np.asarray, (portrait.rotate(25), portrait.crop((0, 0, 401, 300)), crowd)):
        faces, outputs = model.predict(image).objects, run(image)
        assert 0 < len(faces) == len(outputs["objects.box"])
        for face in faces:
            row = np.abs(outputs["objects.box"] - face.box).max(1).argmin()
            assert outputs["objects.box"][row] == pytest.approx(face.box, abs=0.5)
            for key in ("xy", "radius"):
                given = outputs[f"objects.landmarks68.{key}"][row]
                assert given == pytest.approx(face["landmarks68"][key], abs=0.5)
    assert run(np.zeros((90, 160, 3), np.uint8))["objects.landmarks.xy"].shape == (0, 5, 2)


def test_the_file_is_standard_small_and_describes_itself(exported_faces):
    onnx.checker.check_model(graph := onnx.load(exported_faces), full_check=True)
    assert [opset.domain for opset in graph.opset_import] == [""]
    assert onnx.TensorProto.DOUBLE not in {one.data_type for one in graph.graph.initializer}
    manifest = (model := manyhead.load("faces")).manifest
    stages = sum(path.stat().st_size for path in model.folder.glob("*.onnx"))
    assert exported_faces.stat().st_size < 1.5 * stages  # though the second stage runs twice
    assert str(ROOT).encode() not in exported_faces.read_bytes()
    metadata = {one.key: json.loads(one.value) for one in graph.metadata_props}
    assert metadata["tasks"]["pose"]["classes"] == list(manifest.tasks["pose"].classes)
    assert metadata["tasks"]["landmarks"]["names"][2] == "nose"
    assert (metadata["level"], metadata["data"]) == (0.9, list(manifest.data))


def test_the_check_notices_a_graph_of_another_level(exported_faces, monkeypatch):
    portrait = [skimage.data.astronaut()]
    monkeypatch.setattr("manyhead.exporting.checking.trial_images", lambda size: portrait)
    check([(manyhead.load("faces"), content := exported_faces.read_bytes())])
    with pytest.raises(
        RuntimeError, match=r"in objects.landmarks.radius, objects.landmarks68.radius$"
    ):
        check([(manyhead.load("faces", level=0.7), content)])


GUARDED = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def watch(event, details):
    if event == "import":
        assert details[0] != "torch"
        assert details[0] != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(watch)
from manyhead.cli import main
main()
"""


def test_a_folder_of_format_1_exports_without_pytorch_or_telemetry(tmp_path):
    out, folder = tmp_path / "old.onnx", ROOT / "tests/format1"
    arguments = ["export", folder / "model", "--out", out, "--threshold", str(LENIENT)]
    done = subprocess.run(
        [sys.executable, "-c", GUARDED, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    model = manyhead.load(folder / "model", threshold=LENIENT)
    assert_agreement(model, runner(out), [photo(folder / "sky.png")])


def test_only_its_own_file_is_replaced_and_never_the_model_s(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "build", lambda model: b"graph")
    monkeypatch.setattr(command, "check", lambda trials: None)
    model = shutil.copytree(ROOT / "tests/format1/model", tmp_path / "model")
    (theirs := tmp_path / "theirs.onnx").write_bytes(b"theirs")
    refused = {theirs: "--overwrite", model / "main.onnx": "inputs", tmp_path / "a.json": ".onnx"}
    for out, cause in refused.items():
        with pytest.raises(manyhead.InputError, match=cause):
            manyhead.export(model, out, overwrite=out != theirs)
    assert theirs.read_bytes() == b"theirs"
    for extra in (["--overwrite"], []):
        done = CliRunner().invoke(app, ["export", str(model), "--out", str(theirs), *extra])
        assert (done.exit_code, theirs.read_bytes()) == (0, b"graph")
