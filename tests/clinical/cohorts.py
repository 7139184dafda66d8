"""Simulated people whose 10 Hz rhythm is as strong as a number says."""

import numpy as np
import pandas as pd
from data.eeg_files import SFREQ, noise, write_edf

KEYS = {"pattern": "{subject}.edf", "window": 1, "folds": 3}


def signal(seed, strength, seconds=8):
    rhythm = np.sin(2 * np.pi * 10.37 * np.arange(seconds * SFREQ) / SFREQ + seed)
    return (noise(seed, seconds) + np.outer([1, 0, 0.5], strength * rhythm)).round()


def write_cohort(folder, numbers, seed=0, prefix="S"):
    """The rhythm grows with `age`, and patients are the older half. `shoe` goes with nothing."""
    random, rows = np.random.default_rng(seed), []
    ages = random.permutation(np.linspace(20, 80, len(numbers))).round(1)
    for number, age in zip(numbers, ages, strict=True):
        name = f"{prefix}{number:02}"
        write_edf(folder / f"{name}.edf", signal(1000 * seed + number, 8 * np.exp(age / 30)))
        group, sex = "case" if age > 50 else "control", "FM"[number % 2]
        rows.append((name, age, group, sex, round(random.uniform(36, 46), 1)))
    table = pd.DataFrame(rows, columns=["subject", "age", "group", "sex", "shoe"])
    table.to_csv(folder / "people.csv", index=False)
    return KEYS | {"table": folder / "people.csv"}


def row_of(results, model):
    return next(row for row in results["results"] if row["model"] == model)
