"""What the glimpses of a model of `recipes/birds.toml` hold, and what they add.

python benchmarks/glimpses.py MODEL DATA
"""

import sys
from pathlib import Path

import numpy as np

import manyhead
from manyhead import geometry
from manyhead.data.pictures import read_picture
from manyhead.data.sources import read_source
from manyhead.recipe import Source

HEAD = ("beak", "crown", "forehead", "left eye", "right eye")


def main(folder, data):
    model = manyhead.load(folder)
    model.manifest.sure.clear()  # so that every photo gets its glimpse
    task, rows = model.tasks["species"], []
    for sample in read_source(Source(path="birds"), data).samples:
        if sample.split != "test":
            continue
        picture = read_picture(sample.image, model.manifest.input)
        estimate = next(model.stages.look(picture)).tasks["species"]
        parts = dict(zip(*sample.raw["parts"], strict=True))
        head = np.nanmean([parts[name][:2] for name in HEAD], 0)
        box = estimate["glimpses"][0]
        centre = geometry.boxes_at(geometry.box_centres(picture.box), geometry.box_sides(box))
        right = [
            task.classes[estimate[key].argmax()] == sample.raw["species"]
            for key in ("whole", "probabilities")
        ]
        rows.append(right + [((b[:2] <= head) & (head <= b[2:])).all() for b in (box, centre)])
    names = (
        "right, whole image",
        "right, with the glimpse",
        "head in the glimpse",
        "head in a centre crop",
    )
    for name, column in zip(names, np.transpose(rows), strict=True):
        print(f"{name}: {column.mean():.1%} +- {1.96 * column.std() / len(rows) ** 0.5:.1%}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
