"""A small simulated task: each trial has a rhythm on O1, whose frequency is its class."""

import numpy as np
from data.eeg_files import write_edf

CHANNELS = ("O1", "O2", "Pz", "Cz", "C3", "C4", "Fz", "Oz")
HERTZ = {"1": 11, "2": 23}
CLASSES = {"1": "slow", "2": "fast"}
N_TRIALS, TRIAL_SECONDS = 8, 3
SECONDS = N_TRIALS * TRIAL_SECONDS + 2
EVENTS = [(1 + TRIAL_SECONDS * n, 0, "12"[n % 2]) for n in range(N_TRIALS)]
LABELS = [CLASSES[code] for _, _, code in EVENTS]
PEOPLE = ("Alvarez", "Brandt", "Okafor")
TASK = {
    "pattern": "{subject}.edf",
    "label": "events",
    "classes": CLASSES,
    "window": 2.0,
    "offset": 0.5,
    "folds": 2,
}
SMALL = {"encoder": {"width": 16, "layers": 2, "heads": 2, "layer": 1}}


def signal(seed, sfreq=200, n_channels=8):
    times = np.arange(SECONDS * sfreq) / sfreq
    values = np.random.default_rng(seed).normal(0, 10, (n_channels, len(times)))
    for onset, _, code in EVENTS:
        during = (onset <= times) & (times < onset + TRIAL_SECONDS)
        values[0] += 30 * during * np.sin(2 * np.pi * HERTZ[code] * times)
    return values.round()


def write(path, values, channels=CHANNELS, events=EVENTS):
    """`values` is an array or a seed."""
    values = signal(values)[: len(channels)] if isinstance(values, int) else values
    return write_edf(path, values, channels, events)
