"""A run's log: a line of JSON for each step and, if asked for, TensorBoard's events."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from evenband.errors import require

METRICS = "metrics.jsonl"
_TENSORBOARD = "tensorboard"
EVENTS = f"{_TENSORBOARD}/events.out.tfevents.*"


@contextmanager
def metrics_log(
    folder: Path, start: int, tensorboard: bool
) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """Yield `log(record)`. Steps logged after `start` are dropped: they are to be taken again."""
    with ExitStack() as stack:
        lines = stack.enter_context((folder / METRICS).open("a+b"))
        lines.seek(0)
        lines.truncate(sum(len(line) for line in islice(lines, start) if line.endswith(b"\n")))
        board = None
        if tensorboard:
            writer = require("torch.utils.tensorboard", "tensorboard").SummaryWriter
            board = stack.enter_context(writer(folder / _TENSORBOARD, purge_step=start + 1))

        def log(record: Mapping[str, float]) -> None:
            known = {key: value for key, value in record.items() if math.isfinite(value)}
            lines.write(json.dumps({key: known.get(key) for key in record}).encode() + b"\n")
            lines.flush()
            if board:
                for key in known.keys() - {"step"}:
                    board.add_scalar(key, known[key], record["step"])

        yield log
