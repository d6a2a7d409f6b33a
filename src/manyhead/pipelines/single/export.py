"""One network's prediction in one graph."""

from typing import Any

import ndonnx as ndx
import numpy as np

from manyhead.data.scenes import REGION
from manyhead.exporting.blending import blended
from manyhead.exporting.exporter import Exporter, TracedPrediction, run, some_of
from manyhead.exporting.operators import Traced, length
from manyhead.exporting.pyramid import TracedPyramid
from manyhead.pipelines.single.predict import SinglePredictor
from manyhead.tasks import Estimates


class SingleExporter[Own: SinglePredictor[Any]](Exporter[Own]):
    def estimates(self, pyramid: TracedPyramid, regions: Traced) -> Estimates:
        """A batch, with a row for each region."""
        return run(self.predictor.runner, pyramid, regions)

    def _with_mirrored(self, pyramid: TracedPyramid, regions: Traced) -> Estimates:
        shift = regions[..., :1] * np.array([0, 0, self.predictor.runner.stage.size[0]])
        mirrors = regions * np.array([-1, 1, 1]) + shift
        both = self.estimates(pyramid, ndx.concat([regions, mirrors]))
        plain = ndx.arange(count := length(regions))
        return self.predictor.with_mirrored(some_of(both, plain), some_of(both, plain + count))

    def predict(self, pyramid: TracedPyramid) -> TracedPrediction:
        manifest, stage = self.predictor.manifest, self.predictor.runner.stage
        regions = stage.regions(pyramid.size, np.full(2, manifest.input.scale))

        def joined(name: str, values: Traced) -> Traced:
            if name not in self.predictor.mapped:
                return ndx.mean(values, axis=0)
            return blended(values, regions, stage.size, pyramid.size)

        estimates = self._with_mirrored if manifest.input.average_mirrored else self.estimates
        tasks = {
            name: {key: joined(name, values) for key, values in own.items()}
            for name, own in estimates(pyramid, regions).items()
        }
        tasks |= self.predictor.elect(self.predictor.decide(tasks))
        prediction = TracedPrediction(tasks)
        if REGION in tasks:
            prediction.inside = tasks.pop(REGION)["probabilities"][..., 1] >= manifest.least_inside
        return prediction


EXPORTER = SingleExporter
