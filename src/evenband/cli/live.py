"""A stream's rows as JSON lines, and its latest probabilities as bars."""

import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from evenband.progress import CONSOLE, say
from evenband.text import counted

_FLAGS = ("rejected", "unfamiliar")


def show(rows: Iterable[Mapping[str, Any]], prints: bool) -> None:
    """Until they end, or the user stops them. The bars are drawn on a terminal alone."""
    latest: Mapping[str, Any] = {}
    n_rows = n_rejected = 0
    bars = Live(
        console=CONSOLE,
        get_renderable=lambda: panel(latest),
        refresh_per_second=8,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    with suppress(KeyboardInterrupt), bars:
        for latest in rows:
            n_rows, n_rejected = n_rows + 1, n_rejected + latest["rejected"]
            if prints:
                print(json.dumps(latest), flush=True)
    say(f"{counted(n_rows, 'window')}, {n_rejected:,} rejected.")


def panel(row: Mapping[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    for column, value in row.items():
        if column.startswith("p_"):
            name = Text(column[2:], "bold" * (column[2:] == row["prediction"]))
            table.add_row(name, ProgressBar(1, value or 0, 40), f"{value or 0:.2f}")
    if row:
        answer = row["prediction"]
        notes = [f"{answer:.4g}" if isinstance(answer, float) else answer or "no answer"]
        notes += [flag for flag in _FLAGS if row.get(flag)]
        notes += [f"without {row['missing_channels']}"] * bool(row["missing_channels"])
        table.add_row(f"{row['onset']:.2f} s", Text("; ".join(notes), no_wrap=True))
    return table
