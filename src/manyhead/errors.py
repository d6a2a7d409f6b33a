"""What goes wrong with a user's input, as opposed to a bug."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

MOST_PROBLEMS_SHOWN = 20


class InputError(Exception):
    """Input that cannot be used. The message names the file, the field and the cause."""


@dataclass(frozen=True, slots=True)
class Problem:
    """One finding about the data. Training goes on past those that are not `fatal`."""

    where: str
    cause: str
    fatal: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}"


def refuse(problems: Sequence[Problem]) -> None:
    """Raise one error that lists the fatal problems, if there are any."""
    fatal = [str(problem) for problem in problems if problem.fatal]
    if len(fatal) > MOST_PROBLEMS_SHOWN:
        rest = len(fatal) - MOST_PROBLEMS_SHOWN
        fatal[MOST_PROBLEMS_SHOWN:] = [f"and {rest} more; `manyhead check` lists them all"]
    if fatal:
        raise InputError("\n".join(fatal))


def suggestion(word: str, choices: Sequence[str]) -> str:
    """The tail of a message about a name that does not exist."""
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return "expected one of " + ", ".join(choices[:12]) + (", ..." if len(choices) > 12 else "")
