"""Generated kites: a small labelled set that needs no download."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from manyhead import geometry

CORNERS = {
    "nose": (0, -0.4),
    "right_wing": (0.33, -0.1),
    "tail": (0, 0.6),
    "left_wing": (-0.33, -0.1),
}
COLOURS = {"red": (215, 60, 55), "green": (50, 160, 85), "yellow": (240, 200, 60)}
SHARPNESS = 4  # drawn this much larger, so that positions are finer than a pixel


def sky(size: geometry.Size, rng: np.random.Generator) -> Image.Image:
    clouds = rng.uniform(0, 70, (4, 4, 1)) + np.array([110, 150, 185])
    large = (size[0] * SHARPNESS, size[1] * SHARPNESS)
    return Image.fromarray(clouds.astype(np.uint8)).resize(large, Image.Resampling.BICUBIC)


def add_kite(
    image: Image.Image, centre: geometry.Array, length: float, rng: np.random.Generator
) -> dict[str, Any]:
    """Draw a kite on a `sky`, and return its cells of the table."""
    placed = geometry.region(centre, [length], (0, 0), angle=rng.uniform(-0.7, 0.7))
    xy = geometry.apply(placed, np.array(list(CORNERS.values())))
    colour = list(COLOURS)[rng.integers(len(COLOURS))]
    pen, large = ImageDraw.Draw(image), (xy * SHARPNESS - 0.5).tolist()
    pen.polygon(large, COLOURS[colour])
    for first, second in ((0, 2), (1, 3)):
        pen.line([large[first], large[second]], (40, 35, 45), SHARPNESS)
    cells: dict[str, Any] = {"colour": colour, "length": round(length, 2)}
    for name, (x, y) in zip(CORNERS, xy.round(2).tolist(), strict=True):
        cells |= {f"{name}_x": x, f"{name}_y": y}
    return cells


def write_table(path: Path, rows: list[dict[str, Any]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as stream:
        table = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows(rows)
    return path


def write_kites(folder: Path, count: int, missing: float = 0.0, side: int = 64) -> Path:
    """A table of kites, of which a fifth are for testing. Training labels may be `missing`."""
    rng, rows = np.random.default_rng(0), []
    for index in range(count):
        split = "test" if index % 5 == 4 else "train"
        image, name = sky((side, side), rng), f"{split}/{index:04d}.png"
        cells = add_kite(
            image, rng.uniform(0.38, 0.58, 2) * side, rng.uniform(0.35, 0.65) * side, rng
        )
        (folder / split).mkdir(parents=True, exist_ok=True)
        image.reduce(SHARPNESS).save(folder / name)
        for endings in ("colour", "length", ("_x", "_y")):
            if rng.random() < missing and split == "train":
                cells = {key: "" if key.endswith(endings) else v for key, v in cells.items()}
        rows.append({"image": name, "split": split} | cells)
    return write_table(folder / "kites.csv", rows)
