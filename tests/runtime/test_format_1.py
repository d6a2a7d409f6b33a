"""A model folder and a recipe of format 1, which every later version must open."""

import json

import numpy as np
import pytest
import torch
from helpers import ROOT
from PIL import Image

import manyhead
from manyhead.recipe import read_recipe
from manyhead.training.export import Deployed
from manyhead.training.trainer import load_network

FORMAT_1 = ROOT / "tests/format1"


def test_a_model_folder_of_format_1_gives_the_answers_that_it_gave():
    expected = json.loads((FORMAT_1 / "answers.json").read_text())
    model = manyhead.load(FORMAT_1 / "model")
    found = model.predict(FORMAT_1 / "sky.png").to_dict()["objects"]
    assert len(found) == len(expected) > 0
    for now, then in zip(found, expected, strict=True):
        assert now["box"] == pytest.approx(then["box"], abs=0.02)
        assert now["colour"]["probabilities"] == pytest.approx(
            then["colour"]["probabilities"], abs=1e-3
        )
        for key in ("xy", "intrinsic", "parameter"):
            np.testing.assert_allclose(now["landmarks"][key], then["landmarks"][key], atol=0.02)


@pytest.mark.parametrize("stage", ["finder", "main"])
def test_its_weights_still_compute_what_its_graphs_do(stage):
    graph = manyhead.load(FORMAT_1 / "model").predictor.load(stage).graph
    deployed = Deployed(load_network(FORMAT_1 / "model", stage))
    pixels = np.array(Image.open(FORMAT_1 / "sky.png").resize(graph.stage.size))[None]
    masks = [torch.from_numpy(graph.masks[key]) for key in deployed.sampled]
    for name, key, values in deployed.estimates(torch.from_numpy(pixels), *masks):
        np.testing.assert_allclose(values.detach(), graph(pixels)[name][key], rtol=1e-3, atol=1e-3)


def test_a_recipe_of_format_1_means_what_it_meant():
    recipe, _ = read_recipe(FORMAT_1 / "recipe.toml")
    # It leaves the balancing to the default, which a model's own recipe spells out.
    as_then = recipe.with_each_training(lambda training: training.but(balancing="dynamic"))
    assert as_then.model_dump() == read_recipe(FORMAT_1 / "model/recipe.toml")[0].model_dump()
