"""Progress and notes, on standard error. What is printed is never read as markup."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

MOST_SILENT_SECONDS = 12.0

Status = Callable[[], str]
"""Says what is going on now, or nothing if the user can see that already."""

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Heartbeat:
    """Prints the status of the innermost phase whenever nothing else has been said for a while."""

    def __init__(self) -> None:
        self.last_word = time.monotonic()
        self._phases: list[Status] = []
        self._over = threading.Event()
        self._lock = threading.Lock()

    def begin(self, status: Status) -> None:
        with self._lock:
            self._phases.append(status)
            if len(self._phases) == 1 and os.environ.get("RANK", "0") == "0":
                self.last_word, self._over = time.monotonic(), threading.Event()
                threading.Thread(target=self._beat, args=[self._over], daemon=True).start()

    def end(self, status: Status) -> None:
        with self._lock:
            self._phases.remove(status)
            if not self._phases:
                self._over.set()

    def _beat(self, over: threading.Event) -> None:
        while not over.wait(MOST_SILENT_SECONDS / 12):
            if time.monotonic() - self.last_word >= MOST_SILENT_SECONDS:
                for status in self._phases[-1:]:
                    if text := status():
                        note(text)


_heartbeat = _Heartbeat()


def note(text: str) -> None:
    _heartbeat.last_word = time.monotonic()
    console.print(text)


def duration_text(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))


@contextmanager
def phase(doing: str | Status) -> Iterator[None]:
    """Work without a bar, such as `with phase("Exporting")`. It is named only if it takes long."""
    started = time.monotonic()

    def status() -> str:
        text = doing if isinstance(doing, str) else doing()
        return f"{text} ({duration_text(time.monotonic() - started)} so far)"

    _heartbeat.begin(status)
    try:
        yield
    finally:
        _heartbeat.end(status)


class _Progress(Progress):
    def start(self) -> None:
        super().start()
        _heartbeat.begin(self._status)

    def stop(self) -> None:
        _heartbeat.end(self._status)
        if not self.disable:
            super().stop()

    def _status(self) -> str:
        if not self.disable or not self.tasks:
            return ""
        task = self.tasks[-1]
        total = "" if task.total is None else f" of {task.total:,.0f}"
        left = f", {duration_text(task.time_remaining)} left" if task.time_remaining else ""
        return f"{task.description}: {task.completed:,.0f}{total}{left}"


def progress() -> Progress:
    """A bar on a terminal, and anywhere else a plain line now and then."""
    return _Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("left"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        auto_refresh=console.is_interactive,  # or `track` would count only on a terminal
        redirect_stdout=False,
        disable=not console.is_interactive,
    )
