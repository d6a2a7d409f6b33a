"""A recipe as it will be trained: with the command's overrides, and what it takes from `start`."""

from pathlib import Path
from typing import Any

from manyhead.errors import InputError
from manyhead.paths import PathLike, locate
from manyhead.recipe import Recipe, Trunk, parse_recipe, read_document
from manyhead.runtime.manifest import PRIMARY, Manifest, model_folder, read_manifest


def prepare(
    path: PathLike, data: PathLike | None, epochs: float | None, seed: int | None
) -> tuple[Recipe, Path, Path | None]:
    """The recipe, the root of its sources, and the model to start from."""
    path, start = Path(path), None
    recipe = parse_recipe(document := read_document(path), path)
    if recipe.start is not None:
        start = model_folder(
            "faces" if recipe.start == "faces" else locate(path.parent, recipe.start)
        )
        recipe = _inheriting(document, read_manifest(start), path)
    recipe = recipe.but(trunk=_located(recipe.trunk, path))
    if recipe.teacher and recipe.teacher.trunk:
        recipe = recipe.but(teacher=recipe.teacher.but(trunk=_located(recipe.teacher.trunk, path)))
    changes = {key: v for key, v in (("epochs", epochs), ("seed", seed)) if v is not None}
    recipe = recipe.checked(recipe.with_training(**changes).model_dump(), path)
    return recipe, path.parent if data is None else Path(data), start


def _located(trunk: Trunk, recipe: Path) -> Trunk:
    return trunk.but(file=locate(recipe.parent.resolve(), trunk.file)) if trunk.file else trunk


def _inheriting(document: dict[str, Any], parent: Manifest, path: Path) -> Recipe:
    """The parent's input and trunks, where the recipe does not set them."""
    section = parse_recipe(document, path, like=parent.pipeline).section
    document["input"] = parent.input.model_dump() | document.get("input", {})
    for stage in (stage for stage in parent.stages if stage.name in (PRIMARY, section)):
        part = document if stage.name == PRIMARY else document.setdefault(stage.name, {})
        part["trunk"] = stage.trunk.model_dump() | part.get("trunk", {})
        if part["trunk"]["name"] != stage.trunk.name:
            raise InputError(
                f"{path}: trunk.name: {document['start']} has {stage.trunk.name!r}; remove the "
                "recipe's [input] and [trunk] to take them from it"
            )
    return parse_recipe(document, path, like=parent.pipeline)


def portable(recipe: Recipe, root: Path, start: Path | None) -> Recipe:
    """The recipe with absolute paths, so that it can be written into any folder."""
    sources = tuple(s.but(path=locate(root.resolve(), s.path)) for s in recipe.sources)
    if teacher := recipe.teacher:
        unlabelled = tuple(locate(root.resolve(), path) for path in teacher.unlabelled)
        recipe = recipe.but(teacher=teacher.but(unlabelled=unlabelled))
    return recipe.but(sources=sources, start=start and str(start.resolve()))
