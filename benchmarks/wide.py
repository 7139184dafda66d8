"""`evaluate`, with `auto` and the controls, on wide caps, many classes and many windows of noise.

python benchmarks/wide.py [--windows 100000]
"""

import argparse
import os
import tempfile
from pathlib import Path

import edfio
import numpy as np
from commands import cost

from evenband.models.channels import ten_five

SFREQ = 100


def cohort(folder: Path, n_channels: int, n_classes: int, seconds: int, people: int) -> Path:
    """An event each second."""
    folder.mkdir()
    rng, sites = np.random.default_rng(0), ten_five().ch_names
    names = [sites[place] for place in rng.permutation(len(sites))[:n_channels]]
    for person in range(people):
        signals = [
            edfio.EdfSignal(
                rng.normal(0, 20, seconds * SFREQ), SFREQ, label=name, physical_dimension="uV"
            )
            for name in names
        ]
        labels = rng.permutation(seconds - 2) % n_classes
        events = [edfio.EdfAnnotation(1 + n, None, f"c{label}") for n, label in enumerate(labels)]
        edfio.Edf(signals, annotations=events).write(folder / f"{person}.edf")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--windows", type=int, default=100_000)
    long = parser.parse_args().windows // 20 + 2
    shapes = [(32, 2, 62, 10), (256, 2, 62, 10), (16, 100, 202, 10), (4, 2, long, 20)]
    print("| channels | classes | windows of 1 s | cost |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        os.environ["EVENBAND_CACHE"] = name
        for number, (n_channels, n_classes, seconds, people) in enumerate(shapes):
            data = cohort(Path(name, str(number)), n_channels, n_classes, seconds, people)
            keys = ["--pattern", "{subject}.edf", "--label", "events", "--window", 1]
            spent = cost("evaluate", data, *keys, "--out", Path(name, f"out {number}"))
            print(
                f"| {n_channels} | {n_classes} | {people * (seconds - 2):,} | {spent} |", flush=True
            )


if __name__ == "__main__":
    main()
