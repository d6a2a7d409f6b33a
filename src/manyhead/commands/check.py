"""`check`: every problem in a recipe's data at once, its counts, and its labels drawn."""

from dataclasses import dataclass
from pathlib import Path

from manyhead.commands import census
from manyhead.commands.census import Counts, Table
from manyhead.console import phase
from manyhead.data.dataset import open_dataset
from manyhead.data.scenes import by_image
from manyhead.data.unlabelled import list_unlabelled
from manyhead.drawing.labels import draw_labels
from manyhead.drawing.sheet import contact_sheet
from manyhead.errors import InputError, Problem
from manyhead.ledger import guard, is_ours, writing
from manyhead.paths import PathLike
from manyhead.recipe import read_recipe

DRAWN = 24
SHEET_FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}


@dataclass(frozen=True)
class Findings:
    problems: list[Problem]
    labels: Counts
    """How many labels each task has in each split of the data."""
    sheet: Path | None
    classes: dict[str, Counts]
    """By category task: how many labels each class has in each split."""
    shares: dict[str, dict[str, float]]
    """By mask task: each class's share of the labelled pixels."""
    tables: list[Table]
    """All of the counts, and the sizes of images and objects, as they are printed."""
    notes: list[str]
    """What was left out or is worth knowing before training."""

    @property
    def ok(self) -> bool:
        return not any(problem.fatal for problem in self.problems)


def check(
    recipe: PathLike, *, data: PathLike | None = None, sheet: PathLike | None = None
) -> Findings:
    """Read and decode everything. The contact sheet goes to `sheet`, or `RECIPE.labels.png`."""
    target = Path(sheet) if sheet else _free_name(Path(recipe).stem)
    if target.suffix.lower() not in SHEET_FORMATS:
        raise InputError(f"{target}: expected a name that ends in .png or .jpg")
    guard(target, advice="choose another --sheet")
    with phase("Reading the labels"):
        settings, root = read_recipe(recipe, data)
        dataset = open_dataset(settings, root)
    samples = [sample for split in dataset.splits.values() for sample in split]
    if settings.teacher and settings.teacher.unlabelled:
        listed = list_unlabelled(settings.teacher.unlabelled, root, settings.input, samples)
        dataset.problems += listed.problems
        dataset.notes.append(f"{len(listed):,} unlabelled images and frames are for the teacher")
    every = 1 + len(by_image(samples)) // (DRAWN + 1)
    masks, sizes, drawn = census.MaskShares(dataset), [], []
    for index, scene in enumerate(dataset.scenes(samples, "Checking")):
        masks.add(scene)
        sizes.append(scene.picture.size)
        if index % every == 0:
            drawn.append(draw_labels(scene, dataset.tasks))
    if drawn:
        with writing(target) as stream:
            contact_sheet(drawn[:DRAWN]).save(stream, SHEET_FORMATS[target.suffix.lower()])
    labels = {
        n: {split: dataset.label_count(n, split) for split in dataset.splits} for n in dataset.tasks
    }
    classes = census.class_counts(dataset)
    tables = [
        census.counts_table("Labels", "task", labels),
        *(census.counts_table(f"Classes of {n}", "class", counts) for n, counts in classes.items()),
        *masks.tables(),
        *census.size_tables(samples, sizes),
    ]
    notes = [
        *dataset.notes,
        *census.unlearnable_classes(classes),
        *census.calibration_notes(dataset),
    ]
    written = target if drawn else None
    return Findings(dataset.problems, labels, written, classes, masks.shares(), tables, notes)


def _free_name(stem: str) -> Path:
    """Nobody asked for this name, so a file of the user's that has it is no error."""
    path, number = Path(f"{stem}.labels.png"), 1
    while (path.exists() or path.is_symlink()) and not is_ours(path):
        path = Path(f"{stem}.labels-{(number := number + 1)}.png")
    return path
