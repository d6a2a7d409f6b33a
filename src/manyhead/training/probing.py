"""How large the auxiliary tasks' gradient is at the shared layers. No weight is changed."""

import torch
from torch import Tensor

from manyhead.training.loader import Batch
from manyhead.training.objective import Objective


def side_gradient_size(objective: Objective, batch: Batch) -> Tensor:
    """Over the main tasks', as a geometric mean over the layers that both reach; NaN if none.

    The optimisers scale each layer's step by itself, so each layer counts alike.
    """
    network, hardware, side = objective.network, objective.hardware, objective.balancer.auxiliary
    in_heads = {weight for head in network.heads for weight in head.parameters()}
    layers = [w for w in network.parameters() if w.requires_grad and w.dim() > 1]
    if not (layers := [weight for weight in layers if weight not in in_heads]):
        return objective.fixed_factors.new_tensor(torch.nan)
    statistics = [buffer.clone() for buffer in network.buffers()]
    error, _, extra, labels = objective.sums(objective.matched(batch))
    losses = (error + extra) / hardware.total(labels.detach()).clamp(min=1)

    def norms(loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, layers, retain_graph=True, materialize_grads=True)
        return torch.stack([hardware.total(part.contiguous()).norm() for part in parts])

    main = (losses * objective.fixed_factors)[~side].sum()
    logs = (norms(losses[side].sum()) / norms(main)).log()
    for buffer, before in zip(network.buffers(), statistics, strict=True):
        buffer.copy_(before)
    return logs[logs.isfinite()].mean().exp()
