"""Each command from start to exit, with its peak memory, at one and at ten times a size.

    python benchmarks/commands.py [start] [scale] [shapes]

The data is simulated and prepared beforehand, and the encoders are untrained, which changes no
cost. `start` and `scale` include Python's own start and imports; `shapes` times `evenband.embed`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import evenband

FAMILIES = ("evenband-tiny", "fame-tiny", "brainpro-tiny")
SHAPES = [(4, 1), (19, 4), (64, 10), (128, 30)]  # channels, seconds


def cost(*arguments: object) -> str:
    command, started = [sys.executable, "-m", "evenband", *map(str, arguments)], time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    said = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(said)
    return f"{time.perf_counter() - started:.2f} s, {usage.ru_maxrss / 1024:.0f} MB"


def start(folder: Path) -> None:
    cost("simulate", "--out", folder / "one", "--subjects", 2, "--channels", 19, "--sfreq", 500)
    print("\n| command | cost |\n|---|---|")
    print(f"| `--help` | {cost('--help')} |")
    print(f"| `inspect`, one file | {cost('inspect', min(folder.glob('one/*.edf')))} |")


def costs_on(folder: Path, subjects: int) -> dict[str, str]:
    # Not in this process: a child's peak memory starts at its parent's.
    cost("simulate", "--out", folder / "edf", "--subjects", subjects)
    task = folder / "edf" / "simulated.toml"
    corpus, decoder = folder / "corpus", folder / "decoder"

    commands = {
        "prepare": ["prepare", task, "--out", corpus],
        "pretrain, 20 steps": ["pretrain", corpus, "--steps", 20, "--out", folder / "model"],
        "evaluate": ["evaluate", corpus, "--out", folder / "scores"],
        "audit": ["audit", corpus, "--model", "random:fame-tiny", "--out", folder / "audit"],
        "fit": ["fit", corpus, "--out", decoder],
        "predict": ["predict", corpus, "--model", decoder, "--out", folder / "rows.csv"],
        "embed": ["embed", corpus, "--model", folder / "model", "--out", folder / "rows.npz"],
    }
    return {name: cost(*arguments) for name, arguments in commands.items()}


def scale(folder: Path) -> None:
    usual, large = (costs_on(folder / str(subjects), subjects) for subjects in (12, 120))
    print("\n| command | 12 people, 360 windows | 120 people, 3,600 windows |\n|---|---|---|")
    for name in usual:
        print(f"| {name} | {usual[name]} | {large[name]} |")


def shapes(folder: Path) -> None:
    print(f"\n| `embed`, times real time | {' | '.join(FAMILIES)} |\n|---|---|---|---|")
    for channels, seconds in SHAPES:
        task = evenband.simulate(folder / f"{channels}", subjects=2, minutes=4, channels=channels)
        evenband.prepare(task, out=(corpus := folder / f"corpus-{channels}"))
        rates = []
        for family in FAMILIES:
            for _ in range(2):  # the first fills the caches
                started = time.perf_counter()
                rows = evenband.embed(corpus, f"random:{family}", window=seconds)
            rates.append(f"{len(rows) * seconds / (time.perf_counter() - started):,.0f}")
        print(f"| {channels} channels x {seconds} s | {' | '.join(rates)} |")


def main() -> None:
    tables = {table.__name__: table for table in (start, scale, shapes)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=list(tables))
    with tempfile.TemporaryDirectory() as name:
        os.environ["EVENBAND_CACHE"] = name
        for table in parser.parse_args().tables:
            tables[table](Path(name) / table)


if __name__ == "__main__":
    main()
