import copy
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from devices import step_without_values
from scipy import stats
from torch import nn

from manyhead import InputError
from manyhead.balancing import BALANCERS, Progress, bragman
from manyhead.nets.heads import HEADS
from manyhead.nets.network import Network
from manyhead.nets.targets import Target
from manyhead.nets.trunks import BUILT_IN, build_trunk
from manyhead.pipelines.single.resting import PixelClass
from manyhead.recipe import Training, Trunk
from manyhead.runtime.graph import Graph, dropout_masks
from manyhead.runtime.manifest import Stage
from manyhead.tasks import Category, Field, Mask, Number, Points
from manyhead.training.export import export
from manyhead.training.hardware import Hardware
from manyhead.training.loader import Batch, Draw
from manyhead.training.loop import MOST_GRADIENT_NORM, Loop
from manyhead.training.objective import Objective
from manyhead.training.optimizers import orthogonalised
from manyhead.training.probing import side_gradient_size

TASKS = {
    "category": Category(classes=("a", "b", "c")),
    "binary": Category(classes=("a", "b")),
    "number": Number(noise="gaussian"),
    "heatmap": Points(names=("p", "q"), visibility=True),
    "linear": Points(names=("p", "q"), head="linear"),
    "mask": Mask(classes=("a", "b", "c")),
    "field": Field(channels=2),
}
CPU = Hardware(torch.device("cpu"), bf16=False)


def network(tasks=TASKS, size=(48, 32), **trunk):
    torch.manual_seed(0)
    stage = Stage(name="main", view="whole", size=size, tasks=tuple(tasks), trunk=Trunk(**trunk))
    return Network(stage, tasks, 3).eval()


def batch(net, value):
    pixels, targets = torch.rand(2, 3, *net.stage.size[::-1]), []
    for head in net.heads:
        plane = net.label_size(head)[::-1] if head.task.dense else ()
        targets.append(torch.full((2, len(head.names), *head.task.shape, *plane), value))
    return Batch(net.front(pixels), list(map(Target, targets)))


@pytest.mark.parametrize("balancing", BALANCERS)
def test_a_task_without_labels_adds_nothing(balancing):
    objective = Objective(net := network(), Training(balancing=balancing), CPU)
    objective.balancer.review(Progress(*torch.ones(3, 1, 7), done=1))
    loss, _ = objective(batch(net, torch.nan))
    loss.backward()
    assert loss == 0
    assert not any(
        weight.grad.any() for weight in objective.parameters() if weight.grad is not None
    )
    objective(batch(net, 1.0))[0].backward()
    assert all(head.weight.grad.any() and head.weight.grad.isfinite().all() for head in net.heads)


@pytest.mark.parametrize("balancing", BALANCERS)
def test_every_head_trains_on_a_device_that_holds_no_values(balancing):
    further = {
        "discs": Points(names=("p", "q"), head="discs"),
        "thin": Mask(classes=("a", "b"), dice=1),
        "resting": PixelClass(classes=("a", "b")),
    }
    net = network(TASKS | further, width=0.2, neck=16)
    assert {type(head) for head in net.heads} == set(HEADS.values())
    objective = Objective(net, Training(balancing=balancing, covariance=1e-4), CPU)
    objective.balancer.review(Progress(*torch.ones(3, 1, len(net.tasks)), done=1))
    step_without_values(objective, batch(net, 1.0))


def test_gradients_are_clipped_without_the_kernels_that_mps_lacks():
    net = network({"y": Number(noise="gaussian")}, width=0.2)
    far_off = batch(net, 1e4)
    loader = SimpleNamespace(
        network=net,
        hardware=CPU,
        draws=[Draw(np.ones(2))],
        imitation=None,
        batch=lambda *_: far_off,
    )
    loop = Loop(loader, loader, Training(batch=2, optimizer="adamw"), 2)
    loop.hardware = Hardware(torch.device("mps"), bf16=False)
    with mock.patch("torch.nn.utils.clip_grad_norm_", wraps=nn.utils.clip_grad_norm_) as clip:
        loop.step(0)
    assert not clip.call_args.kwargs.get("foreach")
    norm = nn.utils.get_total_norm([w.grad for w in net.parameters() if w.grad is not None])
    assert norm.item() == pytest.approx(MOST_GRADIENT_NORM, rel=1e-3)


def test_a_label_counts_by_its_weight_and_a_teachers_never_in_validation():
    objective = Objective(net := network({"y": Number()}), Training(), CPU)
    front, labels = batch(net, 0.0).front, torch.tensor([[[1.0]], [[50.0]]])

    def sums(target):
        return objective.sums(objective.matched(Batch(front, [target])))[[0, 3], 0]

    first, second = (sums(Target(labels, weight[:, None])) for weight in torch.eye(2))
    torch.testing.assert_close(sums(Target(labels, torch.tensor([[1], [0.5]]))), first + second / 2)
    taught = Target(labels, from_teacher=torch.tensor([[False], [True]]))
    torch.testing.assert_close(sums(taught.without_teacher()), first)
    with torch.no_grad():
        assert len(list(net.tallies(objective.matched(Batch(front, [taught]))))) == 1


def test_the_joint_likelihood_is_least_at_the_true_variance():
    net = network({"y": Number(noise="gaussian")})
    objective = Objective(net, Training(balancing="bragman"), CPU)
    objective.balancer.beta = 0
    (head,), given = net.heads, batch(net, 3.0)
    head.weight.data.zero_()
    losses = {}
    for variance in (4.5, 8, 9, 10):  # as printed in the paper, it would be least at 4.5
        head.bias.data[0, 1] = np.log(variance)
        losses[variance] = objective(given)[0].item()
    assert min(losses, key=losses.get) == 9
    expected = -stats.norm(0, 3).logpdf(3) - np.log(2 * np.pi) / 2
    assert losses[9] == pytest.approx(expected, abs=1e-3)


def test_beta_nll_learns_the_same_variance_and_starves_noisy_labels_less():
    net = network({"y": Number(noise="gaussian")})
    objective = Objective(net, Training(balancing="bragman"), CPU)
    (head,), pulls = net.heads, []
    head.weight.data.zero_()
    head.bias.data[0, 1] = np.log(9)
    for step in (0, 100):
        objective.balancer.steer(step, 100, None)
        objective.zero_grad()
        objective(batch(net, 3.0))[0].backward()
        assert head.bias.grad[0, 1].item() == pytest.approx(0, abs=1e-3)
        pulls.append(-head.bias.grad[0, 0].item())
    assert pulls == pytest.approx([3, 3 * 9 ** (bragman.BETA - 1)], rel=1e-3)


def reached(net, loss):
    net.zero_grad()
    loss.backward(retain_graph=True)
    return {n for n, w in net.named_parameters() if w.grad is not None and w.grad.any()}


def test_values_and_noise_have_branches_of_their_own_and_tasks_can_have_necks():
    net = network({"a": Field(), "b": Field()}, width=0.2, neck=16, branches=2, shared_neck=False)
    first, second = net(batch(net, 0.0).front)
    value, noise = (reached(net, first[:, :, :, output].square().sum()) for output in (0, 1))
    assert {name.split(".")[0] for name in value & noise} == {"trunk", "neck", "_heads"}
    assert len(value - noise) == len(noise - value) == 2 * 3  # a convolution and its norm
    assert {name.split(".")[0] for name in value & reached(net, second.square().sum())} == {"trunk"}


def test_the_side_gradient_is_measured_without_changing_anything():
    net = network({"y": Number(), "z": Number(role="auxiliary")}, width=0.2, dropout=0).train()
    (head,), objective = net.heads, Objective(net, Training(), CPU)
    head.weight.data[1] = 7 * head.weight.data[0]
    before = copy.deepcopy(net.state_dict())
    assert side_gradient_size(objective, batch(net, 50.0)).item() == pytest.approx(7, rel=1e-3)
    torch.testing.assert_close(net.state_dict(), before)
    assert all(weight.grad is None for weight in net.parameters())


def test_sampled_heads_equal_whole_passes_with_dropout():
    net, masks = (
        network({"y": Field(noise="gaussian")}),
        torch.from_numpy(dropout_masks(20, 48, 0.25)),
    )
    (head,), shared = net.heads, torch.randn(1, 48, 4, 5)
    nn.init.normal_(head.weight, std=0.1)
    with torch.no_grad():
        found = head.decode(head(shared, masks))
        passes = [head.decode(head(shared * mask[:, None, None])) for mask in masks]
        plain = head.decode(head(shared))
    values, noises = (torch.stack([one[key] for one in passes]) for key in ("value", "intrinsic"))
    mixture_variance = (noises + values**2).mean(0) - values.mean(0) ** 2
    torch.testing.assert_close(found["intrinsic"] + found["parameter"], mixture_variance)
    torch.testing.assert_close(found["value"], plain["value"])
    assert not plain["parameter"].any()


def test_forty_attributes_share_one_head():
    assert len(network({f"a{index}": TASKS["binary"] for index in range(40)}).heads) == 1


def test_the_tcdcn_trunk_has_the_papers_layers():
    trunk = build_trunk(Trunk(name="tcdcn"), 3, (60, 60))
    layers = [m for m in trunk.modules() if isinstance(m, nn.Conv2d | nn.Linear)]
    assert [tuple(layer.weight.shape) for layer in layers] == [
        (20, 1, 5, 5),
        (48, 20, 5, 5),
        (64, 48, 3, 3),
        (80, 64, 3, 3),
        (256, 720),
    ]


@pytest.mark.parametrize("name", [*BUILT_IN, "test_resnet", "test_vit", "test_efficientnet"])
def test_every_trunk_exports_and_agrees_on_a_non_square_image(tmp_path, name):
    tasks = {"y": TASKS["linear" if name == "tcdcn" else "heatmap"]}
    net = network(tasks, (64, 48), name=name, pretrained=False, width=0.25)
    pixels = np.random.default_rng(0).integers(0, 255, (3, 48, 64, 3), np.uint8)
    export(net, pixels, 4, tmp_path / "main.onnx")
    with torch.no_grad():
        expected = net.heads[0].decode(net([torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255])[0])
    np.testing.assert_allclose(
        Graph(tmp_path / "main.onnx", net.stage)(pixels)["y"]["xy"], expected["xy"][:, 0], atol=0.05
    )
    assert b"site-packages" not in (tmp_path / "main.onnx").read_bytes()


@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_efficientnet", "test_convnext"])
def test_a_trunk_split_at_its_frozen_stages_computes_the_same(name):
    net = network(size=(64, 48), name=name, pretrained=False, frozen=2)
    pixels = torch.rand(3, 3, 48, 64)
    for split, whole in zip(
        net.trunk.back(net.front(pixels)), net.trunk.features(pixels), strict=True
    ):
        torch.testing.assert_close(split, whole)
    before = [part.clone() for part in net.front(pixels)]
    sum(raw.sum() for raw in net.train()(before)).backward()
    torch.testing.assert_close(net.front(pixels), before)  # batch-norm statistics are frozen too
    assert {weight.grad is None for weight in net.trunk.parameters()} == {True, False}


def test_a_frozen_trunk_caches_the_means_of_the_maps_that_no_head_reads():
    net = network({"y": TASKS["binary"]}, name="test_resnet", pretrained=False, frozen=True)
    *maps, vector = net.trunk.features(pixels := torch.rand(3, 3, 32, 48))
    torch.testing.assert_close(net.front(pixels), [*(one.mean((2, 3)) for one in maps), vector])


def test_a_trunk_that_is_cut_short_exports_only_its_stages(tmp_path):
    net = network({"y": TASKS["binary"]}, name="test_resnet", pretrained=False, layers=2)
    export(net, np.zeros((2, 32, 48, 3), np.uint8), 4, tmp_path / "main.onnx")
    assert net.trunk.strides == [2, 4]
    assert b"layer2" not in (tmp_path / "main.onnx").read_bytes()


def test_a_trunk_loads_from_a_local_file_but_never_from_a_pickle(tmp_path):
    saved = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(saved, path := tmp_path / "w.safetensors")
    trunk = build_trunk(Trunk(name="test_resnet", file=str(path)), 3, (32, 32))
    assert torch.equal(
        trunk.model.state_dict()["layer1.0.conv1.weight"], saved["layer1.0.conv1.weight"]
    )
    with pytest.raises(InputError, match="safetensors"):
        build_trunk(Trunk(name="test_resnet", file="w.pth"), 3, (32, 32))


def test_muon_keeps_the_singular_vectors_and_evens_the_values():
    matrix = torch.randn(30, 8, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 9)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(
        left.T @ orthogonalised(matrix) @ right.T, torch.eye(8), atol=0.35, rtol=0
    )


def test_a_field_is_answered_at_the_pixels_that_it_is_scored_at():
    (head,), shared = network({"y": Field(channels=2)}).heads, torch.randn(3, 48, 4, 5)
    raw = head(shared)
    value = head.decode(raw)["value"].movedim(-1, 2)
    planes = nn.functional.conv2d(shared, head.weight[0, :8, :, None, None])
    torch.testing.assert_close(value[:, 0], nn.functional.pixel_shuffle(planes, 2))
    assert not head.terms(raw[:, 0], value).error.any()


def test_a_wholly_frozen_network_keeps_its_statistics():
    frozen = network({"y": Field()}).requires_grad_(False).train()
    assert not any(module.training for module in frozen.modules())
