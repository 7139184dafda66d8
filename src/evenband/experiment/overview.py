"""`data.json`: what the report says of the data."""

from collections.abc import Sequence

import numpy as np
import torch

from evenband.bias.sample import spread
from evenband.data.corpus import Corpus
from evenband.data.tiles import Tiles, usable_segments
from evenband.data.windows import Windows
from evenband.models.spectra import POWER_FLOOR, n_samples, welch
from evenband.storage import write_json
from evenband.storage.folder import OutputFolder

OVERVIEW = "data.json"
_SPECTRUM_WINDOWS = 400


def write_overview(
    output: OutputFolder,
    corpora: Sequence[Corpus],
    windows: Windows | None = None,
    named: bool = True,
) -> None:
    """Beside a checkpoint (`named` false), only the files that need attention are named."""
    datasets = []
    for number, corpus in enumerate(corpora, 1):
        summary = corpus.summary()
        summary["notes"] = [
            {"note": note["note"], "n_recordings": len(note["recordings"])}
            for note in summary["notes"]
        ]
        if not named:
            summary |= {"name": f"dataset {number}", "not_in_table": [], "left_out_by_pattern": []}
        summary |= {"process": corpus.task.process, "spectrum": _spectrum(corpus)}
        if windows is not None:
            summary["windows"] = {**windows.tally, "seconds": corpus.task.window}
            summary["spectrum_by_class"] = _spectrum_by_class(windows)
        datasets.append(summary)
    output.write(OVERVIEW, write_json, {"datasets": datasets})


def notches_of(corpus: Corpus) -> list[float]:
    """The mains frequencies that were removed from any of its files."""
    rigs = (corpus.describe(row).rig for row in range(len(corpus.files)))
    stated = {float(rig.get("mains frequency", "0").split()[0]) or None for rig in rigs}
    return sorted({hertz for mains in stated for hertz in corpus.task.filter(mains).notches})


def _spectrum(corpus: Corpus) -> dict[str, list[float]] | None:
    """Percentiles over windows of the channel mean, in dB re 1 µV²/Hz, at 0, 1, ... 100 Hz."""
    segments = usable_segments([corpus], [np.ones(len(corpus.recordings), bool)])
    length = min(
        n_samples(4), int((segments["stop"] - segments["start"]).median()) if len(segments) else 0
    )
    if length < 2:
        return None
    tiles = Tiles([corpus], segments, length)
    levels = np.concatenate(
        [
            _levels(group.signal)
            for group in tiles.batch(spread(np.arange(len(tiles)), _SPECTRUM_WINDOWS))
        ]
    )
    low, median, high = np.percentile(levels, [10, 50, 90], axis=0).round(2).tolist()
    return {"low": low, "median": median, "high": high}


def _spectrum_by_class(windows: Windows) -> dict[str, list[float]]:
    spectra = {}
    for name in windows.classes:
        rows = np.flatnonzero(windows.table["label"] == name)
        sample = windows[spread(rows, _SPECTRUM_WINDOWS)]
        levels = np.concatenate([_levels(values) for _, _, values in sample.chunks(64)])
        spectra[name] = np.median(levels, axis=0).round(2).tolist()
    return spectra


def _levels(signal: np.ndarray) -> np.ndarray:
    return 10 * np.log10(welch(torch.from_numpy(signal)).mean(1).double().numpy() + POWER_FLOOR)
