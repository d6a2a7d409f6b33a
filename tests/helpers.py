"""Small generated data sets, and shortcuts for running the product on them."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tomlkit
from PIL import Image, ImageDraw

import manyhead
from manyhead.data.kites import SHARPNESS, add_kite, sky, write_table

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared/data"
EPOCHS = 2
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real data sets")


def run(*arguments, cwd=None, prelude=""):
    code = f"{prelude}\nfrom manyhead.cli import main; main()"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)


def torchrun(*arguments):
    """Two processes with `torchrun`'s environment, meeting on a free loopback port."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": "1"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    workers = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)], env=os.environ | shared | {"RANK": rank}
        )
        for rank in "01"
    ]
    assert [worker.wait(300) for worker in workers] == [0, 0]


def merge(document, changes):
    for key, value in changes.items():
        if value is None:
            document.pop(key)
        elif isinstance(value, dict) and key in document:
            merge(document[key], value)
        else:
            document[key] = value


def recipe_for(data, path, **changes):
    """`init`'s recipe with some settings changed, and those that are None removed.

    It trains for `EPOCHS` unless told otherwise, where `init` would fill a quarter of an hour.
    """
    document = tomlkit.parse(manyhead.init(data, path).read_text("utf-8")).unwrap()
    for table in (document, *document.values()):
        if isinstance(table, dict) and "training" in table:
            table["training"]["epochs"] = EPOCHS
    merge(document, changes)
    path.write_text(tomlkit.dumps(document), "utf-8")
    return path


def metric(evaluation, task, name):
    return evaluation["tasks"][task]["metrics"][name]["value"]


def write_skies(folder, count):
    """Photos with none to three kites, as a table with boxes."""
    rng, rows = np.random.default_rng(0), []
    for index in range(count):
        image, name = sky((128, 96), rng), f"{index}.png"
        base = {"image": name, "split": "test" if index % 5 == 4 else "train"}
        slots = rng.permutation(3)[: rng.integers(4)]
        for slot in slots:
            centre = np.array([22 + 42 * slot, rng.uniform(20, 70)])
            cells = add_kite(image, centre, rng.uniform(22, 38), rng)
            x, y = ([v for k, v in cells.items() if k.endswith(end)] for end in ("_x", "_y"))
            del cells["length"]
            rows.append(base | cells | {"x0": min(x), "y0": min(y), "x1": max(x), "y1": max(y)})
        rows += [] if len(slots) else [base]
        image.reduce(SHARPNESS).save(folder / name)
    return write_table(folder / "skies.csv", rows)


NOISE = (10.0, 40.0)


def phantom(rng, shape=(32, 32, 6)):
    """A bright blob and its mask, and a field whose noise is four times higher inside it."""
    grid = np.indices(shape).transpose(1, 2, 3, 0)
    centre = rng.uniform(0.35, 0.65, 3) * shape
    mask = (
        np.linalg.norm((grid - centre) / (rng.uniform(6, 10), rng.uniform(6, 10), 9), axis=-1) < 1
    )
    image = 200 * mask + rng.normal(100, 8, shape)
    field = 500 * mask - 100 + rng.normal(0, np.where(mask, NOISE[1], NOISE[0]))
    return image.astype(np.float32), (mask * 7).astype(np.uint8), field.astype(np.float32)


def write_phantoms(folder, count):
    rng, rows = np.random.default_rng(0), []
    for index in range(count):
        row = {key: f"{index}_{key}.nii.gz" for key in ("image", "blob", "density")}
        for name, voxels in zip(row.values(), phantom(rng), strict=True):
            nib.save(nib.Nifti1Image(voxels, np.diag([1.5, 1.5, 3, 1])), folder / name)
        rows.append(row | {"split": "test" if index % 5 == 4 else "train"})
    return write_table(folder / "phantoms.csv", rows)


WAVES = {"across": (1, 0), "down": (0, 1), "rising": (1, 1), "falling": (1, -1)}


def write_marked(folder, count):
    """Class folders. Only the direction of the stripes on one small mark tells the class.

    Stripes repeat every 4 px of 128 and fade towards the mark's edge, so at 32 px they
    average out. Returns each mark's centre.
    """
    rng, centres = np.random.default_rng(0), {}
    for index in range(count):
        label, (down, across) = list(WAVES.items())[index % 4]
        pixels, (x, y) = rng.normal(110, 6, (128, 128, 3)), rng.integers(8, 104, 2)
        rows, columns = np.indices((16, 16))
        wave = np.cos((down * rows + across * columns) * np.pi / 2 + rng.uniform(0, 2 * np.pi))
        mark = pixels[y : y + 16, x : x + 16]
        mark[..., 0] = 128 + 127 * wave * np.outer(np.hanning(16), np.hanning(16)) ** 0.5
        # A weak hint that survives shrinking, as a small mark's colour would.
        mark[..., 1:] = rng.normal(190 + 25 * np.array([index % 2, index // 2 % 2]), 20)
        path = folder / ("test" if index % 5 == 4 else "train") / label / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
        centres[str(path)] = (x + 8, y + 8)
    return centres


def write_shapes(folder, count):
    """Masks of discs, of the discs' rims, and of unrelated squares."""
    rng, rows = np.random.default_rng(0), []
    for index in range(count):
        image = Image.fromarray(rng.integers(90, 140, (64, 64, 3), np.uint8))
        masks = {name: Image.new("L", image.size) for name in ("discs", "halos", "bars")}
        centre, (x, y) = rng.uniform(14, 50, 2).tolist(), rng.uniform(4, 40, 2)
        ImageDraw.Draw(image).circle(centre, 9, (150, 100, 100))
        ImageDraw.Draw(masks["discs"]).circle(centre, 9, 1)
        ImageDraw.Draw(masks["halos"]).circle(centre, 14, 1)
        ImageDraw.Draw(image).rectangle((x, y, x + 22, y + 9), (100, 100, 150))
        ImageDraw.Draw(masks["bars"]).rectangle((x, y, x + 22, y + 9), 1)
        row = {name: f"{index}_{name}.png" for name in ("image", *masks)}
        for name, picture in ({"image": image} | masks).items():
            picture.save(folder / row[name])
        rows.append(row)
    return write_table(folder / "shapes.csv", rows)


FLAWS = ("none", "pit", "scratch")


def write_flaws(folder, count):
    """Photos of a surface: a third are clean, and the others have a pit or a thin scratch."""
    rng, rows = np.random.default_rng(0), []
    for index in range(count):
        kind, mask = FLAWS[index % 3], Image.new("L", (120, 72))
        x, y = rng.uniform(10, (95, 50)).tolist()
        if kind == "pit":
            ImageDraw.Draw(mask).circle((x, y), 3, 1)
        elif kind == "scratch":
            ImageDraw.Draw(mask).line((x, y, x + 20, y + 14), 1, 2)
        pixels = rng.normal(150, 10, (72, 120)) - 90 * np.array(mask)
        Image.fromarray(pixels.astype(np.uint8)).convert("RGB").save(folder / f"{index}.png")
        mask.save(folder / f"{index}_flaw.png")
        rows.append({"image": f"{index}.png", "flaw": f"{index}_flaw.png", "kind": kind})
    return write_table(folder / "flaws.csv", rows)
