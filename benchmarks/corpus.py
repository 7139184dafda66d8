"""How opening and reading a corpus scale with the number of recordings.

    python benchmarks/corpus.py [--recordings 100000]

The corpus is a simulated cohort whose prepared signals are hard-linked under as many names as
asked for, so it needs no disk to speak of, and reads come from the page cache.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from evenband.api.data import prepare, simulate
from evenband.data.cutting import labelled_windows
from evenband.data.index import read_corpus, write_corpus
from evenband.data.opening import open_corpus
from evenband.data.store import Store
from evenband.storage import digest

READS, WINDOW_ROWS = 10_000, 800
OPEN_FILES_ALLOWED = 64


def build(folder: Path, n_recordings: int) -> Path:
    prepare(simulate(folder / "edf", minutes=1, channels=19), out=folder / "small")
    (small,) = read_corpus(folder / "small")
    index = small.index.iloc[np.arange(n_recordings) % len(small.index)].reset_index(drop=True)
    store, names = Store(folder / "large"), [digest(row) for row in range(n_recordings)]
    for name, key in zip(names, index["key"], strict=True):
        target = store.signal_path(f"{name}-0")
        target.parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".npy", ".json"):
            os.link(small.store.signal_path(key).with_suffix(suffix), target.with_suffix(suffix))
    index = index.assign(
        recording=[f"simulated_{n // 2}_{('rest', 'task')[n % 2]}.edf" for n in index.index],
        key=[f"{name}-0" for name in names],
        fingerprint=names,
    )
    write_corpus(store.folder, [replace(small, index=index, store=store)])
    return store.folder


@contextmanager
def timed(title: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds, handles = time.perf_counter() - start, len(list(Path("/dev/fd").iterdir()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{title:<36}{seconds:7.2f} s {handles:4} open files {megabytes:6.0f} MB at peak")


def measure(folder: Path) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES_ALLOWED, OPEN_FILES_ALLOWED))
    with timed("open"):
        corpus = open_corpus(folder)
    with timed("summary and fingerprint"):
        summary = corpus.summary()
    with timed("clean segments"):
        segments = corpus.clean_segments()
    chosen = segments.sample(READS, replace=True, random_state=0).to_numpy()
    with timed(f"read {READS:,} windows at random"):
        for row, start, _ in chosen:
            corpus.read(row, start, WINDOW_ROWS)
    with timed("list the labelled windows"):
        windows = labelled_windows(corpus)
    print(f"{summary['n_recordings']:,} recordings, {len(windows):,} windows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recordings", type=int, default=100_000)
    parser.add_argument("--corpus", type=Path, help="measure this labelled corpus instead")
    arguments = parser.parse_args()
    if arguments.corpus:
        measure(arguments.corpus)
        return
    with tempfile.TemporaryDirectory() as folder:
        corpus = build(Path(folder), arguments.recordings)
        # In a process of its own, so that building counts towards neither memory nor time.
        subprocess.run([sys.executable, __file__, "--corpus", corpus], check=True)


if __name__ == "__main__":
    main()
