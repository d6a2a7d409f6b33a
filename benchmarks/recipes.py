"""Recipes with some settings changed."""

import tomllib
from pathlib import Path

import tomlkit

SHIPPED = Path(__file__).parents[1] / "recipes"


def merged(document, changes):
    return document | {
        key: merged(document.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }


def variant(recipe, path, **changes):
    """Write a shipped recipe, or the one in a file, to `path` with these changes."""
    origin = recipe if isinstance(recipe, Path) else SHIPPED / f"{recipe}.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(tomlkit.dumps(merged(tomllib.loads(origin.read_text()), changes)))
    return path
