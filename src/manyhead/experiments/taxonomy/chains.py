"""Transitive transfers: from a source, through another target's readout, to a target."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.nn import functional

from manyhead.experiments.taxonomy.affinities import beats
from manyhead.experiments.taxonomy.readouts import Maps, Readouts, standardised
from manyhead.experiments.taxonomy.transfers import Target
from manyhead.settings import fingerprint

MIDDLES = 3


def chains(target: Target, targets: Mapping[str, Target]) -> list[dict[str, Any]]:
    """Through each of the target's best sources, from that one's own best source.

    `wins` is the share of report images on which the chain beats the direct transfer.
    """
    rows = []
    for middle in [targets[name] for name in target.ranked_sources() if name in targets][:MIDDLES]:
        source = next(name for name in middle.ranked_sources() if name != target.name)
        key = fingerprint(target.study.source_identity(source), middle.folder.name)
        if not target.has(key):
            readout = middle.train([(source,)]).network
            features = {"chain": _hidden(readout, target.features(source), target)}
            target.record([key], target.train([("chain",)], features))
        wins = float(beats(target.misses(key), target.misses((source,))).mean())
        rows.append({"source": source, "through": middle.name, "target": target.name, "wins": wins})
    return rows


@torch.no_grad()
def _hidden(readout: Readouts, maps: Maps, target: Target) -> Maps:
    """What a readout makes of a source's maps, on the same two grids."""
    front = [one.to(target.study.hardware.device, torch.float32) for one in maps]
    hidden = standardised(readout.hidden(front)[:, 0].cpu(), target.few).float()
    return [functional.adaptive_avg_pool2d(hidden, (one.shape[2], one.shape[3])) for one in maps]
