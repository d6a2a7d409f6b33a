"""NIfTI volumes as stacks of upright slices, and the way back to their own grid."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import orientations

from manyhead.geometry import Array

MOST_VOXELS = 500_000_000
MILLIMETRES = {1: 1000.0, 3: 0.001}  # by NIfTI's codes for metres and microns


@dataclass(frozen=True)
class Grid:
    """Where a volume's voxels lie. Slices are only ever flipped and transposed, not resampled."""

    image: Any
    axis: int

    @property
    def _shape(self) -> tuple[int, ...]:
        return (*self.image.shape, 1)[:3]

    @property
    def _orientation(self) -> Array:
        return np.asarray(orientations.io_orientation(self.image.affine))

    @property
    def upright_affine(self) -> Array:
        back = orientations.inv_ornt_aff(self._orientation, self._shape)
        return np.asarray(self.image.affine @ back)

    @property
    def _order(self) -> tuple[int, ...]:
        """The upright volume's axes that become slice, row and column."""
        flat = [int(self._orientation[old, 0]) for old in range(3) if self._shape[old] == 1]
        through = flat[0] if flat else self.axis
        column, row = (axis for axis in range(3) if axis != through)
        return through, row, column

    @property
    def spacing(self) -> Array:
        """Millimetres between columns, rows and slices."""
        unit = MILLIMETRES.get(int(self.image.header["xyzt_units"]) % 8, 1.0)
        sizes = np.linalg.norm(self.upright_affine[:3, :3], axis=0)
        return np.asarray(sizes[list(self._order[::-1])] * unit)

    def planes(self) -> Array:
        voxels = self.image.get_fdata(dtype=np.float32, caching="unchanged")
        upright = orientations.apply_orientation(
            np.asarray(voxels).reshape((*self._shape, -1), order="F"), self._orientation
        )
        return np.asarray(upright.transpose(*self._order, 3)[:, ::-1])

    def restore(self, planes: Array) -> Array:
        """The inverse of `planes`, with a last axis only if there are several channels."""
        upright = planes[:, ::-1].transpose(*np.argsort(self._order), 3)
        back = orientations.ornt_transform(orientations.axcodes2ornt("RAS"), self._orientation)
        voxels = np.asarray(orientations.apply_orientation(upright, back))
        if voxels.shape[3] > 1:
            return voxels
        return voxels[..., 0] if len(self.image.shape) > 2 else voxels[..., 0, 0]

    def save(self, voxels: Array, path: Path) -> None:
        # A new header, so that the input's scaling and notes about the patient stay behind.
        saved = nib.Nifti1Image(voxels, self.image.affine)
        header = self.image.header
        saved.set_qform(*header.get_qform(coded=True))
        saved.set_sform(*header.get_sform(coded=True))
        saved.header["xyzt_units"] = header["xyzt_units"]
        nib.save(saved, path)


def open_volume(path: str, axis: int) -> Grid:
    try:
        image: Any = nib.load(path)
    except (nib.filebasedimages.ImageFileError, nib.spatialimages.HeaderDataError) as error:
        raise ValueError(error) from None
    if np.prod(image.shape, dtype=float) > MOST_VOXELS:
        raise ValueError(f"{image.shape} voxels is over the limit of {MOST_VOXELS:,}")
    if image.get_data_dtype().kind not in "uif":
        raise ValueError(f"expected real numbers, found {image.get_data_dtype()}")
    if len(image.shape) < 2 or np.isnan(orientations.io_orientation(image.affine)).any():
        raise ValueError("its header gives no usable grid")
    return Grid(image, axis)
