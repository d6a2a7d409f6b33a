"""What unlabelled images gain: `init`'s recipe with and without them, for some seeds.

python benchmarks/teacher.py DATA OUT SET [--minutes N] [--epochs N] [--seeds N]
"""

import argparse
import json
import random
import shutil
from pathlib import Path

import manyhead

FACES, MORE_FACES, FRAMES = 200, 3000, 20
ATTRIBUTES = ("gender", "smile", "glasses", "pose")


def faces(data, out):
    mtfl = data / "faces/mtfl"
    rows = [line.split() for line in (mtfl / "training.txt").read_text().splitlines() if line]
    random.Random(0).shuffle(rows)
    rows = rows[2500:]  # the first ones served to choose `init`'s rules
    random.Random(0).shuffle(rows)
    for folder, some in (("few/train", rows[:FACES]), ("more", rows[FACES:][:MORE_FACES])):
        (out / folder).mkdir(parents=True)
        for image, *_ in some:
            shutil.copy(mtfl / image, out / folder)
    (out / "few/training.txt").write_text("\n".join(map(" ".join, rows[:FACES])))
    return out / "few", out / "more", mtfl


def mouse(data, out):
    (table,) = (data / "mouse/labeled-data").glob("*/CollectedData_*.csv")
    lines = table.read_text().splitlines()
    header, test = lines[:3], lines[3:][4::5]
    rest = [line for line in lines[3:] if line not in test]
    for name, rows in (("few", random.Random(0).sample(rest, FRAMES)), ("aside", test)):
        (folder := out / name / "labeled-data" / table.parent.name).mkdir(parents=True)
        shutil.copy(data / "mouse/config.yaml", out / name)
        (folder / table.name).write_text("\n".join(header + sorted(rows)))
        for row in rows:
            shutil.copy(data / "mouse" / row.split(",")[0], folder)
    return out / "few", data / "mouse/videos", out / "aside"


def hippocampus(data, out):
    document = json.loads((data / "hippocampus/dataset.json").read_text())
    test = document["training"][4::5]
    rest = [pair for pair in document["training"] if pair not in test]
    for name, pairs in (("few", rest), ("aside", test)):
        for path in (path for pair in pairs for path in pair.values()):
            (out / name / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(data / "hippocampus" / path, out / name / path)
        own = document | {"training": pairs, "test": []}
        (out / name / "dataset.json").write_text(json.dumps(own))
    return out / "few", data / "hippocampus/imagesTs", out / "aside"


def cars(data, out):
    document = json.loads((data / "cars/train.json").read_text())
    images = document["images"][::4]
    kept = {image["id"] for image in images}
    annotations = [one for one in document["annotations"] if one["image_id"] in kept]
    for image in document["images"]:
        folder = out / ("few/train" if image["id"] in kept else "more")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(data / "cars/train" / Path(image["file_name"]).name, folder)
    own = document | {"images": images, "annotations": annotations}
    (out / "few/train.json").write_text(json.dumps(own))
    return out / "few", out / "more", data / "cars/test.json"


SETS = {one.__name__: one for one in (faces, mouse, hippocampus, cars)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    few, more, test = SETS[given.set](given.data, given.out)
    ignore = ATTRIBUTES if given.set == "faces" else ()
    for name, unlabelled in (("alone", ()), ("taught", more)):
        options = {"minutes": given.minutes, "size": "small", "ignore": ignore}
        recipe = manyhead.init(few, given.out / f"{name}.toml", unlabelled=unlabelled, **options)
        for seed in range(given.seeds):
            model = given.out / f"{name}-{seed}"
            manyhead.train(recipe, model, epochs=given.epochs, seed=seed)
            for task, scores in manyhead.evaluate(model, test)["tasks"].items():
                print(f"{name}, seed {seed}, {task}: {scores['summary']}", flush=True)


if __name__ == "__main__":
    main()
