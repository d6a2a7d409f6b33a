"""Run as a script under `torchrun`, this file is the worker of its own test."""

import os
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

from manyhead.balancing import BALANCERS
from manyhead.data.dataset import open_dataset
from manyhead.nets.network import Network
from manyhead.pipelines.cascade import train as cascade
from manyhead.pipelines.cascade.train import CascadeTrainer
from manyhead.pipelines.single.train import SingleTrainer
from manyhead.recipe import read_recipe
from manyhead.training import crops
from manyhead.training.hardware import choose_hardware
from manyhead.training.loader import Loader
from manyhead.training.loop import Loop


def gradients_and_states(path):
    recipe, root = read_recipe(path)
    hardware, found = choose_hardware(recipe.training), {}
    decoded = SingleTrainer.decode(recipe, open_dataset(recipe, root), root)
    stage = SingleTrainer(recipe, decoded, hardware, root).stage
    for method in BALANCERS:
        torch.manual_seed(0)
        network = Network(stage, recipe.tasks, 3)
        for module in network.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.requires_grad_(False)
        rows = crops.stack(
            crops.plain_crops(decoded.splits["fit"], stage, recipe.tasks, True), stage, recipe.tasks
        )
        rows.labels["colour"][4:] = np.nan  # the second process never sees one
        loader = Loader(rows, decoded.cache, network, recipe.augment, hardware)
        loop = Loop(loader, loader, recipe.training.but(balancing=method), 8)
        loop.order = [np.arange(8)] * loop.steps
        loop.run(None)
        found |= {f"{method}/{k}": v for k, v in loop.objective.balancer.state_dict().items()}
        found |= {
            f"{method}/{k}/grad": v.grad
            for k, v in loop.objective.named_parameters()
            if v.grad is not None
        }
        found[f"{method}/errors"] = torch.tensor(loop.history.training)
    return {key: value.contiguous() for key, value in found.items()}


def test_two_processes_give_one_processs_gradients_and_balancer_state(tmp_path, few_kites):
    from helpers import recipe_for, torchrun

    recipe = recipe_for(
        few_kites,
        tmp_path / "r.toml",
        tasks={"colour": {"role": "auxiliary"}},
        trunk={"width": 0.2, "dropout": 0, "neck": 16},
        training={
            "batch": 8,
            "epochs": 40,
            "rate": 1e-5,
            "precision": "fp32",
            "optimizer": "adamw",
        },
    )
    torchrun(__file__, recipe)
    together = safetensors.torch.load_file(tmp_path / "0.safetensors")
    torch.testing.assert_close(together, gradients_and_states(recipe), atol=2e-3, rtol=0.01)
    torchrun("-m", "manyhead", "train", recipe, "--out", tmp_path / "model", "--epochs", 2)
    assert (tmp_path / "model/report.html").is_file()


def test_two_processes_train_a_cascade_on_the_same_negatives(tmp_path):
    import tiny
    from helpers import torchrun

    recipe, _, _ = tiny.write_case("cascade", tmp_path)
    torchrun(__file__, recipe, "--negatives")
    first, second = (np.load(tmp_path / f"{rank}.npy") for rank in "01")
    np.testing.assert_array_equal(first, second)


def second_stage_regions(path):
    recipe, root = read_recipe(path)
    decoded = CascadeTrainer.decode(recipe, open_dataset(recipe, root), root)
    trainer, regions = CascadeTrainer(recipe, decoded, choose_hardware(recipe.training), root), []
    train = trainer.train

    def until_second_stage(stage, fit, *others):
        if stage.name == "finder":
            return train(stage, fit, *others)
        return regions.extend(crop.region for crop in fit)

    trainer.train = until_second_stage
    cascade.LEAST_MINED_SCORE = 0.001  # a barely trained finder is unsure of everything
    trainer.train_stages()
    return regions


if __name__ == "__main__":
    recipe = Path(sys.argv[1])
    stem = recipe.with_name(os.environ["RANK"])
    if "--negatives" in sys.argv:
        np.save(stem, second_stage_regions(recipe))
    else:
        safetensors.torch.save_file(gradients_and_states(recipe), f"{stem}.safetensors")
