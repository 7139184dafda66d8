"""Result files to one offline HTML page."""

from collections.abc import Sequence
from pathlib import Path

REPORT = "report.html"


def write_report(folder: Path, files: Sequence[str]) -> Path:
    return folder / REPORT
