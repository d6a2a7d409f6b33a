"""A 3D network's estimates, blended over its blocks and given back slice by slice.

Only one layer of blocks is ever held, so memory does not grow with the number of slices.
"""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from manyhead import geometry
from manyhead.data.images import Picture
from manyhead.errors import InputError
from manyhead.geometry import Array, Pyramid
from manyhead.pipelines.single.predict import SinglePredictor, Slice
from manyhead.pipelines.single.settings import SingleManifest
from manyhead.pipelines.volumes.blocks import Blocks
from manyhead.runtime.blending import bump
from manyhead.runtime.runner import mean_of
from manyhead.tasks import Estimates

Maps = dict[tuple[str, str], Array]
"""By task and key."""


class VolumesPredictor(SinglePredictor[SingleManifest]):
    def slices(self, picture: Picture, boxes: Array | None = None) -> Iterator[Slice]:
        if boxes is not None:
            raise InputError("boxes: a 3D model answers whole volumes only")
        extent = np.array([*picture.size, len(picture.planes)])
        scale = picture.scale(self.manifest.input)
        blocks = Blocks.of(self.runner.stage, extent, scale, self.options.thorough)
        finished, held = enumerate(self._blended(picture, blocks)), dict[int, Maps]()
        for plane in range(len(picture.planes)):
            below, above, share = _between(plane, 1 / blocks.scale[2], blocks.shape[2])
            while above not in held:
                index, (held[index], row) = next(finished)
            held = {index: maps for index, maps in held.items() if index >= below}
            maps: Estimates = {}
            for (name, key), values in held[below].items():
                mixed = _mixed(values, held[above][name, key], share)
                maps.setdefault(name, {})[key] = _resized(mixed, picture.size)
            yield Slice(maps, [row])

    def _blended(self, picture: Picture, blocks: Blocks) -> Iterator[tuple[Maps, Estimates]]:
        """Each slice at the model's spacing, with the mean of its blocks' other estimates."""
        (width, height, depth), starts = blocks.sides.tolist(), list(map(blocks.starts, range(3)))
        left, top, first = (-own[0] for own in starts)  # the padding around a small volume
        columns, lines, count = np.maximum(blocks.shape, blocks.sides).tolist()
        along = [_shares(own, side) for own, side in zip(starts, blocks.sides, strict=True)]
        xs, ys, zs = ([start - own[0] for start in own] for own in starts)
        inside = np.s_[top : top + blocks.shape[1], left : left + blocks.shape[0]]
        mirrored = self.manifest.input.average_mirrored and not blocks.thrifty
        sums: Maps = {}
        for z, following, by_slice in zip(zs, [*zs[1:], count], along[2], strict=True):
            voxels = np.zeros((lines, columns, depth, picture.planes.shape[3]), np.float32)
            for index in range(max(first - z, 0), min(depth, first + blocks.shape[2] - z)):
                voxels[(*inside, index)] = _resampled(picture, blocks, z + index - first)
            rows: list[Estimates] = []
            for (y, by_row), (x, by_column) in product(
                zip(ys, along[1], strict=True), zip(xs, along[0], strict=True)
            ):
                maps = self._block(voxels[y : y + height, x : x + width], mirrored, rows)
                shares = by_slice[:, None, None] * by_row[:, None] * by_column
                for key, values in maps.items():
                    if key not in sums:
                        sums[key] = np.zeros((depth, lines, columns, values.shape[3]), np.float32)
                    sums[key][:, y : y + height, x : x + width] += values * shares[..., None]
            done, row = following - z, mean_of(rows)
            for index in range(max(first - z, 0), min(done, first + blocks.shape[2] - z)):
                yield {key: total[index][inside].copy() for key, total in sums.items()}, row
            for total in sums.values():
                total[: depth - done], total[depth - done :] = total[done:], 0

    def _block(self, voxels: Array, mirrored: bool, rows: list[Estimates]) -> Maps:
        """From (rows, columns, slices, channels), maps of (slices, rows, columns, channels)."""
        height, width, depth, _ = voxels.shape
        views = np.stack([voxels, voxels[:, ::-1]] if mirrored else [voxels])
        regions = np.tile(np.eye(2, 3), (len(views), 1, 1))
        own = list(self.runner.run_on_crops(views.reshape(len(views), height, width, -1), regions))
        rows.append(row := self.with_mirrored(*own) if mirrored else own[0])
        return {
            (name, key): values.reshape(depth, height, width, -1)
            for name in self.mapped
            for key, values in row.pop(name).items()
        }


def _shares(starts: list[int], side: int) -> list[Array]:
    """Along one axis, each block's weights, which add up to one wherever blocks overlap."""
    total = np.zeros(starts[-1] - starts[0] + side, np.float32)
    places = [slice(start - starts[0], start - starts[0] + side) for start in starts]
    for place in places:
        total[place] += bump(side)
    return [bump(side) / total[place] for place in places]


def _between(index: int, scale: float, count: int) -> tuple[int, int, float]:
    """The two of `count` slices around the centre of slice `index` of another spacing."""
    place = float(np.clip((index + 0.5) * scale - 0.5, 0, count - 1))
    return int(place), int(np.ceil(place)), place % 1


def _mixed(below: Array, above: Array, share: float) -> Array:
    return below + (above - below) * share if share else below


def _resampled(picture: Picture, blocks: Blocks, index: int) -> Array:
    """One slice at the model's spacing."""
    below, above, share = _between(index, blocks.scale[2], len(picture.planes))
    plane = _mixed(picture.planes[below], picture.planes[above], share)
    if (size := (int(blocks.shape[0]), int(blocks.shape[1]))) == picture.size:
        return plane
    region = geometry.region(np.divide(picture.size, 2), blocks.scale[:2], size)
    return np.asarray(Pyramid(plane).crop(region[None], size)[0])


def _resized(plane: Array, size: geometry.Size) -> Array:
    if plane.shape[1::-1] == size:
        return plane
    region = geometry.rescaled(np.eye(2, 3), (plane.shape[1], plane.shape[0]), size)
    return geometry.warp(plane, region, size, cv2.BORDER_REPLICATE)


PREDICTOR = VolumesPredictor
