"""The command line: parse, call, print.

Exit status: 0 done; 1 some inputs failed; 2 nothing could start.
"""

import gc
import io
import json
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import manyhead
from manyhead.cli import experiments
from manyhead.cli.options import (
    AsJson,
    Data,
    Epochs,
    Level,
    ModelName,
    Overwrite,
    RecipePath,
    Resume,
    Seed,
    Threads,
    numbers_by_task,
    print_json,
)
from manyhead.console import phase
from manyhead.errors import InputError

OBJECTS_PER_COLLECTION = 100_000

app = typer.Typer(
    help="One small vision model for every label you have, and how sure it is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"manyhead {version('manyhead')}")
        raise typer.Exit


@app.callback()
def _before_any_verb(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(out: Annotated[Path, Option(help="A new folder.")] = Path("manyhead-demo")) -> None:
    """Do the whole job on generated data, with no download."""
    manyhead.demo(out)


@app.command()
def init(
    data: Annotated[Path, Argument(metavar="DATA", help="A file or folder of labels.")],
    out: Annotated[Path, Option(help="The recipe to write.")] = Path("recipe.toml"),
    minutes: Annotated[float, Option(help="For all of `train`, on this machine.")] = 15,
    size: Annotated[
        Literal["auto", "small"], Option(help="`small`: graphs under 25 MB, and quick.")
    ] = "auto",
    unlabelled: Annotated[
        list[Path] | None, Option(help="A folder or video without labels; repeatable.")
    ] = None,
    input: Annotated[str | None, Option(help="The table's column of images.")] = None,
    group: Annotated[str | None, Option(help="The column of groups to keep whole.")] = None,
    region: Annotated[str | None, Option(help="The column of masks to score within.")] = None,
    ignore: Annotated[list[str] | None, Option(help="A column to leave out; repeatable.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Recognise a data set and write a recipe for it."""
    manyhead.init(
        data,
        out,
        minutes=minutes,
        size=size,
        unlabelled=unlabelled or (),
        input=input,
        group=group,
        region=region,
        ignore=ignore or (),
        overwrite=overwrite,
    )


@app.command()
def check(
    recipe: RecipePath,
    data: Data = None,
    sheet: Annotated[Path | None, Option(help="Where to draw the labels.")] = None,
    threads: Threads = None,
) -> None:
    """List every problem in the data, count its labels, and draw them."""
    from manyhead.evaluation.wording import print_table

    findings = manyhead.check(recipe, data=data, sheet=sheet)
    for table in findings.tables:
        print_table(table.title, table.header, table.rows)
    for line in findings.notes:
        print(f"note: {line}")
    for problem in findings.problems:
        print(f"{'error' if problem.fatal else 'warning'}: {problem}")
    errors = sum(problem.fatal for problem in findings.problems)
    print(f"{errors} errors, {len(findings.problems) - errors} warnings")
    if findings.sheet:
        print(f"The labels are drawn in {findings.sheet}")
    raise typer.Exit(not findings.ok)


@app.command()
def train(
    recipe: RecipePath,
    out: Annotated[Path, Option(help="The model folder to write.")],
    data: Data = None,
    epochs: Epochs = None,
    seed: Seed = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """Train, calibrate and export a model, and write its report."""
    manyhead.train(
        recipe, out, data=data, epochs=epochs, seed=seed, resume=resume, overwrite=overwrite
    )


@app.command()
def evaluate(
    model: ModelName,
    data: Annotated[Path, Argument(metavar="DATA", help="Labelled data, or a recipe.")],
    by: Annotated[str | None, Option(help="A column to break the metrics down by.")] = None,
    split: Annotated[
        str | None,
        Option(help="train, val, test or all. By default test, or all that was not fitted on."),
    ] = None,
    level: Level = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Give each task's metrics, with intervals, and its calibration."""
    from manyhead.evaluation.wording import print_evaluation

    evaluation = manyhead.evaluate(model, data, by=by, split=split, level=level)
    (print_json if as_json else print_evaluation)(evaluation)
    for error in evaluation["errors"]:
        print(f"error: {error}", file=sys.stderr)
    raise typer.Exit(bool(evaluation["errors"]))


@app.command()
def predict(
    model: ModelName,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Images, folders, videos or labelled data.")
    ],
    out: Annotated[Path | None, Option(help="A .jsonl, .csv, .tsv or COCO .json file.")] = None,
    format: Annotated[
        str | None, Option(help="jsonl, csv, coco, deeplabcut; yolo, labelme or voc for a folder.")
    ] = None,
    threshold: Annotated[float | None, Option(help="The least score of an object.")] = None,
    thorough: Annotated[
        bool, Option("--thorough", help="Search for objects twice as hard.")
    ] = False,
    boxes: Annotated[Path | None, Option(help="A table or COCO file of objects.")] = None,
    maps: Annotated[Path | None, Option(help="A folder for masks and fields.")] = None,
    only_maps: Annotated[
        list[str] | None,
        Option("--map", help="Write only this task, map (`label`) or TASK.MAP; repeatable."),
    ] = None,
    draw: Annotated[Path | None, Option(help="A folder for pictures of the answers.")] = None,
    start: Annotated[int, Option(help="A video's first frame, counted from 0.")] = 0,
    stop: Annotated[int | None, Option(help="The frame to stop before.")] = None,
    stride: Annotated[int, Option(help="Answer one frame in so many.")] = 1,
    level: Level = None,
    keep: Annotated[float | None, Option(help="Mark all but this share as doubtful.")] = None,
    max_error: Annotated[
        list[str] | None,
        Option(metavar="TASK=ERROR", help="Mark answers so that the rest stay under this error."),
    ] = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """Answer for images and videos, as JSON Lines or in a labelling tool's format."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # to clear up first
    lines = manyhead.predict(
        model,
        inputs,
        boxes=boxes,
        maps=maps,
        only_maps=only_maps or (),
        draw=draw,
        start=start,
        stop=stop,
        stride=stride,
        threads=threads,
        threshold=threshold,
        thorough=thorough,
        level=level,
        keep=keep,
        max_error=numbers_by_task("--max-error", max_error),
    )
    raise typer.Exit(bool(lines.write(out, format, overwrite)))


@app.command()
def calibrate(
    model: ModelName,
    data: Annotated[Path, Argument(metavar="DATA", help="Labelled data from the new setting.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    split: Annotated[
        str | None, Option(help="train, val, test or all. By default test only if it is all.")
    ] = None,
    level: Level = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """Copy a model, with its error bars and thresholds fitted to a few new labels."""
    from manyhead.commands.calibrate import print_calibration

    summary = manyhead.calibrate(model, data, out, split=split, level=level, overwrite=overwrite)
    (print_json if as_json else print_calibration)(summary)


@app.command()
def suggest(
    model: ModelName,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Images, folders or videos.")],
    count: Annotated[int, Option(help="How many to pick.")],
    out: Annotated[
        Path | None, Option(help="A new folder for them, with the model's answers to correct.")
    ] = None,
    format: Annotated[
        str | None,
        Option(
            help="csv, coco, deeplabcut, yolo, labelme, voc or folders; as trained on by default."
        ),
    ] = None,
    stride: Annotated[int, Option(help="Look at one frame in so many.")] = 1,
    threads: Threads = None,
) -> None:
    """Pick the images or frames that are most worth labelling, as JSON Lines."""
    lines = manyhead.suggest(
        model, inputs, count, out=out, format=format, stride=stride, threads=threads
    )
    for line in lines:
        print(json.dumps(line))
    raise typer.Exit(any("error" in line for line in lines))


@app.command()
def export(
    model: ModelName,
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    level: Level = None,
    threshold: Annotated[float | None, Option(help="The least score of an object.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one ONNX graph from an image to its answers, to run without Python."""
    manyhead.export(model, out, level=level, threshold=threshold, overwrite=overwrite)


app.add_typer(experiments.app)


def main() -> None:
    # Imports make many objects and no garbage. Going over them often delays a command.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names that the terminal cannot show
    try:
        with phase("Working"):
            app()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
