"""Makes docs/recipe.md from the settings' own docstrings. As a script, docs/api.md too."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path
from typing import get_args

import api_reference

from manyhead import recipe
from manyhead import tasks as kinds
from manyhead.registry import PIPELINES, part_of
from manyhead.settings import Settings

PAGE = Path(__file__).parents[1] / "docs/recipe.md"
INTRODUCTION = """# Recipe reference

A recipe is a TOML file with at least one source and one task. Its paths are relative to its own
folder; `--data` moves that root for the sources. `--epochs` and `--seed` apply to every stage.
"""
SECTIONS = {
    "Top level": recipe.Recipe,
    "`[[sources]]`": recipe.Source,
    "`[tasks.NAME]`, any kind": kinds.Task,
    **{
        f'`kind = "{kind.model_fields["kind"].default}"`': kind
        for kind in get_args(get_args(kinds.AnyTask)[0])
    },
    **{
        f"`[{name}]`": type(field.default)
        for pipeline in PIPELINES
        for name, field in part_of(pipeline, "settings").RECIPE.model_fields.items()
        if isinstance(field.default, Settings)
    },
    "`[teacher]`": recipe.Teacher,
}


def default_of(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return (
        ""
        if value in (None, (), {}, "") or isinstance(value, Settings)
        else f"`{json.dumps(value)}`"
    )


def docstrings_of(settings):
    """By field. Pydantic could read them, but would take a sixth of the time of `predict`."""
    found = {}
    for base in reversed(settings.__mro__[: settings.__mro__.index(Settings)]):
        for field, below in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                found[field.target.id] = inspect.cleandoc(below.value.value)
    return found


def reference():
    lines = [INTRODUCTION]
    for title, settings in SECTIONS.items():
        inherited = kinds.Task.model_fields if kinds.Task in settings.__mro__[1:] else ()
        lines += [f"## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
        meanings = docstrings_of(settings)
        for name, field in settings.model_fields.items():
            if name in meanings and name not in inherited:
                meaning = " ".join(meanings[name].split())
                lines.append(f"| `{name}` | {default_of(field)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
    api_reference.PAGE.write_text(api_reference.reference(), "utf-8")
