"""Each benchmark runs on a little generated data. No test judges the times that it prints."""

import csv
import json
import re
import shutil
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest
import skimage.data
import tomlkit
import typer
from helpers import ROOT, recipe_for, write_marked, write_shapes
from PIL import Image
from tiny import TRAINING, TRUNK

import manyhead
from manyhead.cli import app
from manyhead.data.kites import write_table
from manyhead.recipe import parse_recipe, read_recipe

NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


@pytest.fixture
def printed(capsys):
    """Gives the numbers at each `#` of a text that must have been printed."""
    output = []

    def numbers(text):
        output.append(capsys.readouterr().out)
        pattern = f"({NUMBER})".join(map(re.escape, text.split("#")))
        found = re.search(pattern, "".join(output))
        assert found, output
        return [float(number.replace(",", "")) for number in found.groups()]

    return numbers


def test_each_benchmark_has_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests/benchmarks").glob("*.py"))
    names = {path.stem for path in (ROOT / "benchmarks").glob("*.py")} - {"plain", "recipes"}
    assert [name for name in names if f'script("{name}")' not in tests] == []


def test_attributes(script, few_kites):
    assert script("attributes").milliseconds_a_step(few_kites, 3, steps=2) > 0


def test_bbfcn(script, printed, tiny_of, tmp_path):
    benchmark, tiny = script("bbfcn"), tiny_of("cascade of BB-FCN")
    with tiny.data.open() as stream:
        rows = [row | {"image": tiny.data.parent / row["image"]} for row in csv.DictReader(stream)]
    benchmark.measure(tiny.model, write_table(tmp_path / "few.csv", rows[:4]), threshold=0.001)
    assert printed("model: found #%, # ms a photo")[1] > 0
    for changes in benchmark.VARIANTS.values():
        recipe, _ = read_recipe(benchmark.variant("bbfcn", tmp_path / "r.toml", **changes))
        assert recipe.finder.points == "landmarks"


def test_detector(script, printed, tiny_of, tmp_path):
    tiny = tiny_of("detect")
    for width in (64, 32):
        text = f"peer (float[1, 3, 48, {width}] images) => (out) {{ out = Relu(images) }}"
        peer = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
        onnx.save(peer, tmp_path / f"{width}.onnx")
    script("detector").main(tiny.model, tiny.data.parent, tmp_path / "64.onnx")
    assert printed("# ms a photo, and the peer # ms")[0] > 0
    with pytest.raises(SystemExit, match="expected an input of 64x48"):
        script("detector").main(tiny.model, tiny.data.parent, tmp_path / "32.onnx")


def test_export(script, printed, exported_faces, tmp_path, monkeypatch):
    (folder := tmp_path / "faces/wider").mkdir(parents=True)
    Image.fromarray(skimage.data.astronaut()[:256, :320]).save(folder / "a.png")
    (folder / "test.json").write_text(json.dumps({"images": [{"file_name": "a.png"}]}))
    monkeypatch.setattr(manyhead, "export", lambda *_: exported_faces)
    script("export").main(tmp_path)
    assert printed("faces: # from predict, # from the graph\nwithin 0.5 px: #%") == [1, 1, 100]


def test_faces(script, printed, tmp_path, monkeypatch):
    benchmark, folder = script("faces"), tmp_path / "faces/wider"
    box, points = [178, 65, 94, 113], [[204, 101], [246, 104], [223, 127], [201, 141], [244, 143]]
    folder.mkdir(parents=True)
    Image.fromarray(skimage.data.astronaut()[:256, :320]).save(folder / "a.png")
    face = {"id": 1, "image_id": 1, "category_id": 1, "bbox": box, "area": 1e4, "iscrowd": 0}
    coco = {"info": {}, "images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1}]}
    (folder / "test.json").write_text(json.dumps(coco | {"annotations": [face]}))
    line = " ".join(map(str, ["a.png", *np.add(points, 0.5).T.ravel(), 2, 1, 2, 3]))
    (folder / "testing.txt").write_text(f"{line}\n" * 3)
    monkeypatch.setattr(benchmark, "POINT_SETS", {"AFLW": "wider/testing.txt"})
    row = np.array([[*box, *np.ravel(points), 0.9]], float)  # as OpenCV gives YuNet's answer
    perfect = SimpleNamespace(setInputSize=lambda size: None, detect=lambda image: (1, row))
    monkeypatch.setattr(cv2, "FaceDetectorYN", SimpleNamespace(create=lambda *_: perfect))
    benchmark.main(tmp_path, peer="yunet.onnx")
    assert printed("manyhead ap #") == printed("YuNet ap #") == [1]
    assert printed("YuNet AFLW {'nme': #") == [0]
    assert 0 < printed("manyhead AFLW {'nme': #")[0] < 10


def test_formats(script, printed):
    script("formats").main(boxes=200)
    assert printed("| Format | # boxes | # boxes") == [20, 200]
    assert len(printed("| table | # s | # s")) == 2


def test_glimpses(script, printed, tmp_path):
    benchmark, rows = script("glimpses"), []
    for path, centre in write_marked(tmp_path / "birds", 30).items():
        *_, split, species, _ = path.split("/")
        head = {f"parts.{n}_{a}": centre[a == "y"] for n in benchmark.HEAD for a in "xy"}
        rows.append({"image": path, "split": split, "species": species} | head)
    classes = sorted({row["species"] for row in rows})
    recipe = {
        "sources": [{"path": write_table(tmp_path / "birds.csv", rows).name}],
        "tasks": {"species": {"kind": "category", "classes": classes, "glimpses": [0.5]}},
        "input": {"size": [64, 64]},
        "training": TRAINING | {"views": 1},
    }
    (base := tmp_path / "base.toml").write_text(tomlkit.dumps(recipe))
    trunk = {"name": "test_resnet", "pretrained": False, "frozen": True}
    with benchmark.remembered_features():
        benchmark.main(tmp_path, tmp_path, base, trunk, ("centre", "two"), repeats=2)
    assert printed("less centre # [#, #] over seeds") == [0, 0, 0]
    assert 0 <= printed("two: # +- #, without glimpses #")[0] <= 100


def test_map(script, printed, tmp_path):
    benchmark = script("map")
    recipe = recipe_for(
        write_shapes(tmp_path, 20),
        tmp_path / "r.toml",
        input={"size": [32, 32]},
        trunk=TRUNK,
        training=TRAINING,
        map={"labels": 8, "epochs": 1, "order": 1, "source_only": ["halos", "bars"]},
    )
    summary, _ = benchmark.mapped("map", tmp_path, tmp_path / "out", recipe)
    benchmark.agreement("Itself", summary, summary)
    assert printed("Itself: mean rank correlation #") == [1]
    assert "halos" in benchmark.ranking(summary, "discs")
    benchmark.speed_up(tmp_path / "out/map", "discs")
    assert printed("# transfers to discs: # s")[0] == 4


def test_regression(script, printed, tmp_path):
    benchmark = script("regression")
    benchmark.write_inputs(tmp_path, None, images=10, epochs=1)
    benchmark.main(ROOT, tmp_path, rounds=1, jobs=["faces"])
    assert min(printed("faces: # s there, # s here")) > 0
    assert benchmark.command(tmp_path) > 0
    assert list(read_recipe(tmp_path / "recipe.toml")[0].tasks) == ["colour", "landmarks", "length"]
    with pytest.raises(SystemExit, match="not a checkout"):
        benchmark.main(tmp_path, tmp_path, rounds=1)


def test_teacher(script, tmp_path):
    (cars := tmp_path / "cars/train").mkdir(parents=True)
    images = [{"id": number, "file_name": f"train/{number}.png"} for number in range(8)]
    for image in images:
        (cars.parent / image["file_name"]).touch()
    document = {"images": images, "annotations": [{"image_id": number} for number in range(8)]}
    (cars.parent / "train.json").write_text(json.dumps(document))
    few, more, _ = script("teacher").cars(tmp_path, tmp_path / "out")
    labelled = json.loads((few / "train.json").read_text())["annotations"]
    assert [one["image_id"] for one in labelled] == [0, 4]
    assert sorted(int(path.stem) for path in more.iterdir()) == [1, 2, 3, 5, 6, 7]


def test_side_tasks(script, printed, tiny_of, tmp_path):
    benchmark, (recipe, root) = script("side_tasks"), read_recipe(tiny_of("single").recipe)
    assert all(parse_recipe(document, name) for name, (document, _) in benchmark.cases().items())
    sides = {name: recipe.tasks[name].but(role="auxiliary") for name in ("colour", "length")}
    benchmark.measure(recipe.with_tasks(recipe.tasks | sides), root, "test", [0], ["guided"])
    together, alone, change = printed("guided: # against # alone, #%")
    assert change == pytest.approx(100 * (together / alone - 1), abs=0.06)


def test_scale(script, printed, tiny_of, tmp_path):
    tiny = tiny_of("single")
    script("scale").main(tiny.model, tiny.image.parent, tmp_path, counts=[10], rows=50)
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 10
    assert 0 < printed("Decoding and the network: #% of the time")[0] <= 100
    assert printed("A table of # rows") == [50]


def test_trainings_speed(script, printed, few_kites, tmp_path):
    small = {"trunk": TRUNK, "input": {"size": [32, 32]}, "training": {"batch": 4}}
    jobs = {
        "points": (few_kites, [], small, 2),
        "per-pixel": (write_shapes(tmp_path, 12), [], small, 2),
    }
    script("training").speed(tmp_path, tmp_path, jobs, workers=0)
    for kind in jobs:
        assert printed(f"{kind}, plain: # samples/s, # times")[1] == 1
        assert printed(f"{kind}, manyhead: # samples/s")[0] > 0


def test_trainings_accuracy(script, printed, few_kites, tmp_path):
    job = (few_kites, ["colour", "length"])
    script("training").accuracy(tmp_path, tmp_path, job, TRUNK, schedules=[1], workers=0)
    assert printed("Plain, 4 epochs: nme #")[0] > 0
    assert printed("manyhead, 1 epochs: nme #")[0] > 0


def test_trust(script, printed, kite_model, kites):
    benchmark, recipe = script("trust"), kites.with_name("recipe.toml")
    benchmark.marks(kite_model, recipe, other=[str(kites.parent / "test")], count=5)
    assert printed("noise: # of # marked") == [5, 5]
    assert printed("landmarks: the narrowest error bar on noise is #")[0] > 1
    benchmark.cost(kite_model, recipe, count=2, sweeps=1)
    assert printed("# ms an image")[0] > 0
    benchmark.shift(kite_model, recipe, labels=30, pool=20, picks=20, draws=1)
    assert printed("calibrated: coverage #")[0] > 0.7
    assert printed("suggested: # times") == [1]


def test_trusts_rounds(script, printed, tiny_of, kites, kite_model, monkeypatch):
    labelled = []

    def train(recipe, out, **_):
        tables = (Path(source.path).read_text() for source in read_recipe(recipe)[0].sources)
        labelled.append(len({row for table in tables for row in table.splitlines()[1:]}))
        return tiny_of("single").model

    monkeypatch.setattr(manyhead, "train", train)
    script("trust").rounds(kites.with_name("recipe.toml"), first=10, picks=3, pool=20, count=2)
    assert labelled == [10, 13, 16, 13, 16]
    assert printed("random 2: NME #")[0] > 0


def test_uncertainty(script, printed, tiny_of, tmp_path):
    benchmark, tiny = script("uncertainty"), tiny_of("single in tiles")
    model = shutil.copytree(tiny.model, tmp_path / "model")
    manifest = json.loads((model / "manifest.json").read_text())
    manifest["calibration"]["density"] = {"groups": 50, "factors": {"90": 1.6}}
    (model / "manifest.json").write_text(json.dumps(manifest))
    benchmark.a_large_volume(model, (32, 32, 2))
    assert printed("# voxels: # s, # GB")[0] == 2048
    benchmark.against_a_constant_interval(model, None, tiny.recipe, "density")
    assert 0 < printed("coverage #; #% narrower")[0] <= 1
    benchmark.cost_of_samples(model, repeats=2)
    assert printed("20 dropout samples take #%")[0] > 0


def test_verbs(script, printed, tmp_path):
    benchmark = script("verbs")
    benchmark.main(["number"], tmp_path, sizes=[12], verbs=["init", "check"])
    assert min(printed("| number, 12 | # (#) s, # MB | # (#) s, # MB |")[2::3]) > 0
    for kind in benchmark.COLUMNS:
        recipe, _ = read_recipe(
            manyhead.init(tmp_path / f"12/{kind}.csv", tmp_path / f"{kind}.toml")
        )
        assert [task.kind for task in recipe.tasks.values()] == [kind]
    for verb, arguments in benchmark.VERBS.items():
        command = typer.main.get_command(app).commands[verb]
        assert command.make_context(verb, arguments.format(kind="number").split()).params
