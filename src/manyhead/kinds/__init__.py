"""What a label is: how it is encoded, scored, calibrated, answered and drawn."""

from typing import Annotated

from pydantic import Field as _Field

from manyhead.kinds.base import Answer, Estimate, Tally, Task
from manyhead.kinds.calibration import Calibration
from manyhead.kinds.category import Category
from manyhead.kinds.field import Field
from manyhead.kinds.mask import Mask
from manyhead.kinds.number import Number
from manyhead.kinds.objects import OBJECTS, Objects
from manyhead.kinds.points import Marks, Points

AnyTask = Annotated[
    Category | Number | Points | Mask | Field | Objects, _Field(discriminator="kind")
]

__all__ = [
    "OBJECTS",
    "Answer",
    "AnyTask",
    "Calibration",
    "Category",
    "Estimate",
    "Field",
    "Marks",
    "Mask",
    "Number",
    "Objects",
    "Points",
    "Tally",
    "Task",
]
