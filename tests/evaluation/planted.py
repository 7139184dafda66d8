"""Simulated people whose channels are strongly correlated, with an effect planted in one class."""

import mne
import numpy as np

from evenband.electrodes import standard_position

CAP = ["Fp1", "Fp2", "F7", "F8", "Fz", "C3", "CP3", "Cz", "C4", "Pz", "O1", "O2"]
TIMES = np.arange(200) / 200 - 0.2  # of a trial, which begins a second after the last one
KEYS = {"pattern": "{subject}", "label": "events", "offset": -0.2, "window": 1.0, "folds": 4}


def field(site, reach, cap=CAP):
    places = np.array([standard_position(name) or (0, 0, -1) for name in cap])
    return 1 / (1 + (np.linalg.norm(places - standard_position(site), axis=1) / reach) ** 2)


def background(random, n_times, cap=CAP):
    """1/f sources that reach every electrode, under a gain of the person's own."""
    shape = np.maximum(np.fft.rfftfreq(n_times, 1 / 200), 1) ** -0.6
    sources = np.fft.irfft(np.fft.rfft(random.normal(size=(len(CAP), n_times))) * shape, n_times)
    mixing = np.array([field(site, 0.07, cap) for site in CAP]).T
    signal = 30 * mixing @ sources + random.normal(size=(len(cap), n_times))
    return signal * random.lognormal(0, 0.2)


def on(*channels, cap=CAP):
    return np.isin(cap, channels)[:, None].astype(float)


def peak(at=0.3):
    return np.exp(-(((TIMES - at) / 0.04) ** 2) / 2)


def rhythm(random, hertz, times=TIMES):
    return np.sin(2 * np.pi * (hertz * times + random.random()))


def gaze(random):
    """A glance to one side, which the two temples see with opposite signs."""
    sides = field("F9", 0.04) - field("F10", 0.04)
    return random.uniform(30, 60) * sides[:, None] * np.exp(-(((TIMES - 0.4) / 0.15) ** 2))


def raw_of(microvolts, cap=CAP):
    return mne.io.RawArray(1e-6 * microvolts, mne.create_info(cap, 200.0, "eeg"), verbose="error")


def trials(effect, n_people=8, n_trials=40, cap=CAP, seed=0):
    """`effect(random)` is added to each trial of the class "b"."""
    random, people = np.random.default_rng(seed), {}
    for person in range(n_people):
        signal = background(random, 200 * (n_trials + 2), cap)
        labels = random.permutation(np.resize(["a", "b"], n_trials))
        for n in np.flatnonzero(labels == "b") + 1:
            signal[:, 200 * n : 200 * (n + 1)] += effect(random)
        events = mne.Annotations(np.arange(n_trials) + 1.2, 0, labels)
        people[f"P{person}"] = raw_of(signal, cap).set_annotations(events)
    return people


def resting(effect, labels, seconds=24, seed=0):
    """A person for each label, to whom `effect(random, label, times)` is added."""
    random, times = np.random.default_rng(seed), np.arange(200 * seconds) / 200
    return {
        f"P{n}_{label}": raw_of(background(random, len(times)) + effect(random, label, times))
        for n, label in enumerate(labels)
    }
