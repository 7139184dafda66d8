"""Small recordings for the tests of the data layer."""

import edfio
import numpy as np

SFREQ = 200
CHANNELS = ("C3", "C4", "Pz")


def noise(seed, seconds=12, n_channels=3):
    """`(n_channels, n_times)` in whole microvolts, which every format here stores exactly."""
    return np.random.default_rng(seed).normal(0, 20, (n_channels, seconds * SFREQ)).round()


def write_edf(path, signal, channels=CHANNELS, events=(), patient="X", unit="uV"):
    """`signal` is an array or a seed; `events` are (onset, duration, name)."""
    signal = noise(signal, n_channels=len(channels)) if isinstance(signal, int) else signal
    signals = [
        edfio.EdfSignal(
            values, SFREQ, label=name, physical_dimension=unit, physical_range=(-32768, 32767)
        )
        for name, values in zip(channels, signal, strict=True)
    ]
    annotations = [edfio.EdfAnnotation(*event) for event in events]
    path.parent.mkdir(parents=True, exist_ok=True)
    edfio.Edf(signals, patient=edfio.Patient(name=patient), annotations=annotations).write(path)
    return path


def write_edfs(folder, *names):
    """A different recording under each name."""
    for seed, name in enumerate(names):
        write_edf(folder / name, seed)
    return folder
