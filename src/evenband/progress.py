"""Progress and remarks, on standard error so that results can be piped."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

from rich.console import Console
from rich.progress import BarColumn as Bar
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

SPEAKS = os.environ.get("RANK", "0") == "0"
"""Under torchrun, one process speaks for all."""

# File and class names are users' text, so nothing is read as markup.
CONSOLE = Console(
    stderr=True, quiet=not SPEAKS, markup=False, highlight=False, emoji=False, soft_wrap=True
)
_SECONDS_BETWEEN_LOG_LINES = 30


def say(message: str) -> None:
    CONSOLE.print(message)


@cache
def say_once(message: str) -> None:
    """For a remark that every fold would repeat."""
    say(message)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(status="", amount=1)`, which counts work done and shows the time left."""
    columns = (
        TextColumn("{task.description}", markup=False),
        Bar(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(
        *columns, console=CONSOLE, transient=True, disable=not CONSOLE.is_terminal
    ) as bar:
        task = bar.add_task(title, total=total, completed=done, status="")
        last_line = time.monotonic()

        def advance(status: str = "", amount: int = 1) -> None:
            nonlocal last_line
            bar.update(task, advance=amount, status=status)
            if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
                last_line = time.monotonic()
                state = bar.tasks[task]
                left = timedelta(seconds=round(state.time_remaining or 0))
                say(f"{title}: {state.completed:.0f}/{total}, {left} left  {status}".rstrip())

        yield advance
