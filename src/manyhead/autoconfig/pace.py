"""How long each part of `train` takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    """In seconds, on all of the data."""

    fixed: float
    """All that no setting of the schedule changes: decoding, validation, export, calibration."""
    epochs: tuple[float, ...]
    """One epoch of each stage, in the order of training. The primary stage is the last."""
    view: float = 0.0
    """Caching one view of the frozen layers' features."""
    images: int = 1
    """That are fitted on."""
    answer: float = 0.0
    decoding: float = 0.0
    """Both for one image."""
    validating: float = 0.0
    """The part of `fixed` that each further training takes again."""
    trial: float = 0.0
    """Answering the validation data once."""
