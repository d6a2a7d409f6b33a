"""The record of one stage's training."""

from dataclasses import dataclass, field


@dataclass
class History:
    """Lists have a row for each round of validation, and a column for each task."""

    tasks: list[str]
    step: int = 0
    seconds: float = 0
    chosen: int = 0
    """The round whose weights were kept."""
    epochs: list[float] = field(default_factory=list)
    training: list[list[float]] = field(default_factory=list)
    validation: list[list[float]] = field(default_factory=list)
    misses: list[list[float]] = field(default_factory=list)
    weights: list[list[float]] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    correlation: list[list[float]] = field(default_factory=list)
    """Between the `outputs`, under the task covariance prior."""
