"""How finding copies scales, and how often it errs, on simulated recordings.

    python benchmarks/copies.py [--recordings 200 2000]

Every recording is 1/f noise on 8 channels for a minute, with the same hum and flicker. One in ten
has a copy that is cropped, rescaled and re-referenced. Times are of one core.
"""

import argparse
from time import process_time

import numpy as np

from evenband.data.matching import find_matches
from evenband.data.sketch import sketch_of

CHANNELS = ("Fp1", "Fp2", "C3", "C4", "P3", "P4", "O1", "O2")
SFREQ, N_TIMES = 200, 12_000
SLOPE = 80 / np.sqrt(np.maximum(np.fft.rfftfreq(N_TIMES, 1 / SFREQ), 1))
SHARED = 10 * np.sin(2 * np.pi * np.outer(np.arange(N_TIMES) / SFREQ, [13, 17, 50])).sum(axis=1)


def recording(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    white = random.standard_normal((len(CHANNELS), N_TIMES))
    noise = np.fft.irfft(np.fft.rfft(white) * SLOPE).T
    return (noise + np.outer(SHARED, np.linspace(0, 1, len(CHANNELS)))).astype(np.float32)


def measure(n_recordings: int) -> None:
    sketches, planted, sketching = [], set(), 0.0
    for seed in range(n_recordings):
        signals = [signal := recording(seed)]
        if seed % 10 == 0:
            planted.add((len(sketches), len(sketches) + 1))
            signals.append(3 * (signal - signal.mean(axis=1, keepdims=True))[3001:9000])
        start = process_time()
        sketches += [sketch_of(signal, CHANNELS) for signal in signals]
        sketching += process_time() - start
    start = process_time()
    found = {match[:2] for match in find_matches(sketches)}
    print(
        f"{n_recordings:,} recordings: sketching {sketching:.1f} s, matching "
        f"{process_time() - start:.2f} s, {sum(s.nbytes for s in sketches) / 1e6:.1f} MB; "
        f"{len(found & planted)} of {len(planted)} copies found, {len(found - planted)} false"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recordings", type=int, nargs="+", default=[200, 2000])
    for size in parser.parse_args().recordings:
        measure(size)
