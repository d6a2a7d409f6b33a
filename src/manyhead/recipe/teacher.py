"""How a model is taught what its labels leave out."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from manyhead.recipe.training import Training
from manyhead.recipe.trunk import Trunk
from manyhead.settings import Settings, Side

if TYPE_CHECKING:
    from manyhead.recipe import Recipe


class Teacher(Settings):
    unlabelled: tuple[str, ...] = ()
    """Folders, images and videos without labels. Gaps in the sources' labels are filled too."""
    most: PositiveInt = 5000
    """Of their images and frames, an even sample of at most so many is used."""
    alone: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The first share of the student's epochs, in which it has only the true labels."""
    rounds: PositiveInt = 1
    """Of teaching. From the second on, the student of the last round is the teacher."""
    rows: PositiveFloat = 1
    """Samples that only a teacher labelled, on top of each batch, as a multiple of it."""
    trunk: Trunk | None = None
    """Of a stronger network, which teaches together with the student. Else that teaches itself."""
    size: tuple[Side, Side] | None = None
    """Of that network's input; `input.size` when left out."""
    training: Training = Training()
    """Of that network."""
    views: PositiveInt = 1
    """Warped copies of each unlabelled image, over which that network's answers are averaged."""
    lessons: NonNegativeInt = 0
    """Crops of each image on which the student also imitates that network's features."""

    @model_validator(mode="after")
    def _has_its_network(self) -> Self:
        if self.trunk is None and (self.lessons or self.size):
            raise ValueError("`lessons` and `size` need a [teacher.trunk]")
        return self

    def recipe[Own: Recipe](self, student: Own) -> Own | None:
        """Of the stronger network, if there is one. It never learns from held-out data."""
        if self.trunk is None:
            return None
        shown, training = student.input.but(size=self.size or student.input.size), self.training
        return student.but(
            trunk=self.trunk, input=shown, training=training.but(refit=0), int8=False, teacher=None
        )
