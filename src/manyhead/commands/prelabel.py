"""A folder of images with a model's answers as their labels, for a person to correct."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from PIL import Image

from manyhead.commands.predict import answered_of
from manyhead.commands.writers import WRITERS
from manyhead.console import note
from manyhead.data.answered import Answered, Line
from manyhead.data.formats.writing import Answers, Output
from manyhead.data.listing import PHOTO_SUFFIXES, stem_of
from manyhead.data.video import read_frame
from manyhead.errors import InputError, suggestion
from manyhead.files import entries
from manyhead.ledger import folded, writing
from manyhead.recipe import read_recipe
from manyhead.runtime.manifest import member
from manyhead.runtime.model import Model
from manyhead.runtime.result import PLAIN_MAPS
from manyhead.tasks import OBJECTS, OUTLINE, Category
from manyhead.training.handover import RECIPE

FOLDERS = "folders"
FORMATS = ("csv", "coco", "deeplabcut", "yolo", "labelme", "voc", FOLDERS)
IMPORTED_AS = {"cvat": "coco", "label_studio": "coco", "sleap": "deeplabcut"}
"""By a format that is only read: one that its tool imports."""
ODD_IN_NAMES = re.compile(r'[<>:"/\\|?*#\x00-\x1f]|^\.')


def usual_format(model: Model) -> str:
    """That of the model's first source, if it can hold the answers."""
    if any(task.dense for task in model.tasks.values()):
        return "csv"
    read = read_recipe(member(model.folder, RECIPE))[0].sources[0].format or ""
    format = IMPORTED_AS.get(read, read)
    if format == "voc" and OUTLINE in model.tasks:
        return "coco"
    if format in FORMATS:
        return format
    return "coco" if OBJECTS in model.tasks and read != "table" else "csv"


class Prelabeller:
    """It refuses a folder or a format when it is made, before any image is looked at."""

    def __init__(self, model: Model, out: Path, format: str | None) -> None:
        self.model, self.out, self.format = model, out, format or usual_format(model)
        if self.format not in FORMATS:
            raise InputError(f"--format: no format {format!r}; {suggestion(self.format, FORMATS)}")
        if out.is_file() or entries(out):  # such as the labels that were corrected last time
            raise InputError(f"{out}: is not empty; choose a new folder for each round")
        if self.format != "csv" and any(task.dense for task in model.tasks.values()):
            raise InputError(f"--format: {format} holds no per-pixel labels; take csv")
        if self.format == FOLDERS and [*map(type, model.tasks.values())] != [Category]:
            raise InputError("--format: folders hold one category and nothing else; take csv")
        self._labels = {
            "csv": out / "labels.csv",
            "coco": out / "annotations.json",
            "deeplabcut": out / "labeled-data" / out.resolve().name / "CollectedData_manyhead.csv",
        }.get(self.format)
        """The one file, unless the format has one for each image."""
        self._stems: set[str] = set()
        if self.format != FOLDERS:
            self._write_labels([], commit=False)

    def write(self, picks: Sequence[Line]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            images = Path(scratch)  # from where such a format's writer copies them
            if self._labels:
                images = self._labels.parent if self.format == "deeplabcut" else self.out / "images"
            # A video is read quickest from its start to its end.
            ordered = sorted(picks, key=lambda pick: (pick["image"], pick.get("frame", 0)))
            answers = [self._answered(pick, images) for pick in ordered]
            if self.format == FOLDERS:
                self._sort_into_folders(answers)
            else:
                self._write_labels(answers, commit=True)
        note(f"Wrote {self.out} as {self.format}. Correct its labels, then add it to the recipe")

    def _answered(self, pick: Line, images: Path) -> Answered:
        stem = self._free_stem(pick)
        result = self.model.predict(path := _copied(pick, images / stem))
        if result.found and self.format == "deeplabcut" and self.model.manifest.solitary:
            # A second animal would make it a table that the user's project cannot open.
            result.found = [max(result.found, key=lambda one: one.score)]
        maps = {n: {k: own[k] for k in PLAIN_MAPS if k in own} for n, own in result.maps.items()}
        replace(result, maps=maps, saved=result.saved).save_maps(self.out / "labels" / stem)
        return answered_of(result, {"image": path})

    def _free_stem(self, pick: Line) -> str:
        stem = ODD_IN_NAMES.sub("_", stem_of(os.path.abspath(pick["image"])))
        stem = f"{stem}_{pick['frame']:06d}" if "frame" in pick else stem
        stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
        free = next(one for one in stems if folded(one) not in self._stems)
        self._stems.add(folded(free))
        return free

    def _write_labels(self, answers: Sequence[Answered], commit: bool) -> None:
        with Output(self._labels or self.out, is_folder=not self._labels) as output:
            output.folder = self.out  # DeepLabCut's paths start at the project too
            WRITERS[self.format].write(Answers(answers, self.model.tasks), output)
            if commit:
                output.commit()

    def _sort_into_folders(self, answers: Sequence[Answered]) -> None:
        (name,) = self.model.tasks
        with Output(self.out, is_folder=True) as output:
            for line in (answered.line for answered in answers):
                folder = ODD_IN_NAMES.sub("_", line[name]["label"])
                output.copy(line["image"], f"{folder}/{os.path.basename(line['image'])}")
            output.commit()


def _copied(pick: Line, stem: Path) -> str:
    """The path of its copy. Volumes, series and arrays are left where they are."""
    source = pick["image"]
    suffix = ".png" if "frame" in pick else os.path.splitext(source)[1]
    if suffix.lower() not in PHOTO_SUFFIXES:
        return str(source)
    with writing(path := stem.with_name(stem.name + suffix)) as stream:
        if "frame" in pick:
            Image.fromarray(read_frame(source, pick["frame"])).save(stream, "png")
        else:
            with open(source, "rb") as original:
                shutil.copyfileobj(original, stream)
    return str(path)
