"""What a model folder says of where it came from: everything but the names of files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit

from manyhead.recipe import Recipe, Trunk, read_recipe
from manyhead.runtime.manifest import MANIFEST, member, read_manifest

RECIPE = "recipe.toml"
WITHHELD = "(withheld)"
HEADING = f"# Paths read {WITHHELD}, so that this folder can be handed over.\n"
NO_TERMS = "Data with no stated terms"


def recipe_without_paths(recipe: Recipe) -> str:
    """Every setting, as TOML."""
    document = recipe.model_dump(mode="json", exclude_none=True)
    for source in document["sources"]:
        source["path"] = WITHHELD
    if recipe.start not in (None, "faces"):
        document["start"] = WITHHELD
    if recipe.teacher:
        document["teacher"]["unlabelled"] = [WITHHELD] * len(recipe.teacher.unlabelled)
    document["map"]["models"] = dict.fromkeys(recipe.map.models, WITHHELD)
    for trunk in _trunks_in(document):
        for holder, key in ((trunk, "file"), *((one, "weights") for one in trunk["members"])):
            if key in holder:
                holder[key] = WITHHELD
    return HEADING + tomlkit.dumps(document)


def _trunks_in(table: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Those of the recipe, of a pipeline's own table, and of their members."""
    if table.keys() >= {"frozen", "members"}:
        yield table
    for value in table.values():
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                yield from _trunks_in(inner)


def parents_of(recipe: Recipe, start: Path | None) -> list[Path]:
    """The model folders whose weights a model of this recipe is built on."""
    lenders = [
        folder
        for folder in _folders_of_weights(recipe.trunk)
        if (folder / MANIFEST).is_file() and (folder / RECIPE).is_file()
    ]
    return [start, *lenders] if start else lenders


def _folders_of_weights(trunk: Trunk) -> Iterator[Path]:
    if trunk.file:
        yield Path(trunk.file).parent
    for one in trunk.members:
        if one.weights:
            yield Path(one.weights).parent
        yield from _folders_of_weights(one.trunk)


def data_terms(recipe: Recipe, parents: list[Path]) -> tuple[str, ...]:
    """Of the recipe's own data, and of all that its parents were trained on."""
    own = [source.terms or NO_TERMS for source in recipe.sources]
    inherited = [terms for parent in parents for terms in _terms_of(parent)]
    return tuple(dict.fromkeys([*own, *inherited]))


def _terms_of(folder: Path) -> list[str]:
    # A folder of format 1 has the name of the data's file where it has no terms.
    sources = read_recipe(member(folder, RECIPE))[0].sources if (folder / RECIPE).exists() else ()
    names = {Path(source.path).name for source in sources if not source.terms}
    return [NO_TERMS if terms in names else terms for terms in read_manifest(folder).data]
