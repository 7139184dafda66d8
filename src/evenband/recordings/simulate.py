"""A simulated cohort, written as EDF files, for trying the pipeline without data.

Each person has sources of 1/f activity and an alpha rhythm of their own, which reach the
electrodes by distance. The classes differ only in the strength of one weak source at 32-42 Hz.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from evenband.electrodes.positions import standard_position
from evenband.errors import EvenbandError
from evenband.progress import progress
from evenband.storage import atomic, write_text
from evenband.storage.folder import OutputFolder

# Any leading part of this list covers the head about evenly.
_ELECTRODES = """
    C3 C4 Fz Pz Fp1 Fp2 O1 O2 Cz T7 T8 F3 F4 P3 P4 F7 F8 P7 P8 Oz FC1 FC2 CP1 CP2 FC5 FC6 CP5 CP6
    AF3 AF4 PO3 PO4 FCz CPz POz AFz Fpz C1 C2 C5 C6 F1 F2 P1 P2 FC3 FC4 CP3 CP4 F5 F6 P5 P6 FT7 FT8
    TP7 TP8 AF7 AF8 PO7 PO8 Iz TP9 TP10 FT9 FT10 F9 F10 P9 P10 PO9 PO10 AF1 AF2 PO1 PO2 AF5 AF6 PO5
    PO6 FCC1h FCC2h CCP1h CCP2h FCC3h FCC4h CCP3h CCP4h FCC5h FCC6h CCP5h CCP6h FFC1h FFC2h CPP1h
    CPP2h FFC3h FFC4h CPP3h CPP4h FFC5h FFC6h CPP5h CPP6h AFF1h AFF2h PPO1h PPO2h AFF5h AFF6h PPO5h
    PPO6h FTT7h FTT8h TTP7h TTP8h FFT7h FFT8h TPP7h TPP8h AFp1 AFp2 POO1 POO2 OI1h OI2h AFF3h AFF4h
""".split()  # noqa: SIM905
_BACKGROUND_SITES = _ELECTRODES[:19]
_CLASS_BAND = (32.0, 42.0)  # Hz
_CLASS_MICROVOLTS = {"rest": 1.0, "task": 2.4}  # RMS of the source in that band
_LINE_HZ = 50.0
_RANGE_MICROVOLTS = 800.0
_BLOCK_SECONDS = 60
_FILTER_SECONDS = 2
_RECORD_COUNT_OFFSET = 236  # in an EDF header

TASK_FILE = "simulated.toml"
_RECORDINGS = "simulated_*_*.edf"
_TASK = """\
# Simulated EEG. No person was recorded, and no score on it says anything about real data.
data = "."
pattern = "simulated_{subject}_{label}.edf"
classes = { rest = "rest", task = "task" }
window = 4.0
"""


class Cohort(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    subjects: int = Field(ge=1)
    minutes: float = Field(ge=0.1, le=7 * 24 * 60)  # for each subject, half in each class
    channels: int = Field(ge=1, le=len(_ELECTRODES))
    sfreq: int = Field(ge=100, le=20_000)  # whole, as an EDF record holds one second
    seed: int = Field(ge=0)


@dataclass(frozen=True)
class _Head:
    """What stays the same in all of a person's recordings."""

    ch_names: list[str]
    filters: np.ndarray  # (n_sources, n_taps): unit white noise to µV; the class source is last
    mixing: np.ndarray  # (n_channels, n_sources)
    eyes: np.ndarray  # (n_channels,), like the next two
    jaw: np.ndarray
    line: np.ndarray


def is_simulated(path: str) -> bool:
    """Whether a recording has a name that the simulator gives."""
    return fnmatchcase(path.rpartition("/")[2], _RECORDINGS)


def write_cohort(cohort: Cohort, folder: Path, overwrite: bool) -> Path:
    """Write two recordings for each subject, and the task file, whose path is returned."""
    digits = max(2, len(str(cohort.subjects)))
    files = {
        (subject, label): f"simulated_{subject + 1:0{digits}}_{label}.edf"
        for subject in range(cohort.subjects)
        for label in _CLASS_MICROVOLTS
    }
    try:
        with OutputFolder.open(
            folder, cohort.model_dump(), [TASK_FILE, _RECORDINGS], overwrite
        ) as output:
            with progress("Simulating", len(files)) as advance:
                for (subject, label), name in files.items():
                    if not output.has(name):
                        with output.writing(name):
                            _write_recording(cohort, subject, label, folder / name)
                    advance()
            if not (folder / TASK_FILE).exists():  # it may have been edited since
                output.write(TASK_FILE, write_text, _TASK)
    except OSError as error:
        raise EvenbandError(
            f"Cannot write to {folder}: {error.strerror}. Choose another --out."
        ) from None
    return folder / TASK_FILE


def _write_recording(cohort: Cohort, subject: int, label: str, path: Path) -> None:
    """Appends block after block, so that length costs no memory."""
    import edfio

    head = _draw_head(cohort, subject)
    rng = np.random.default_rng([cohort.seed, subject, 1 + list(_CLASS_MICROVOLTS).index(label)])
    seconds = round(cohort.minutes * 60 / len(_CLASS_MICROVOLTS))
    header_bytes = 256 * (1 + len(head.ch_names))
    with atomic(path) as temporary, temporary.open("wb") as file:
        for block in _blocks(head, _CLASS_MICROVOLTS[label], seconds, cohort.sfreq, rng):
            signals = [
                edfio.EdfSignal(
                    values.clip(-_RANGE_MICROVOLTS, _RANGE_MICROVOLTS),
                    cohort.sfreq,
                    label=f"EEG {name}",
                    transducer_type="simulated",
                    physical_dimension="uV",
                    physical_range=(-_RANGE_MICROVOLTS, _RANGE_MICROVOLTS),
                )
                for name, values in zip(head.ch_names, block, strict=True)
            ]
            edf = edfio.Edf(
                signals, patient=edfio.Patient(name="simulated"), data_record_duration=1
            )
            file.write(edf.to_bytes()[header_bytes if file.tell() else 0 :])
        file.seek(_RECORD_COUNT_OFFSET)
        file.write(f"{seconds:<8}".encode())


def _draw_head(cohort: Cohort, subject: int) -> _Head:
    rng = np.random.default_rng([cohort.seed, subject, 0])
    small_cap = subject % 3 == 2
    ch_names = _ELECTRODES[: round(cohort.channels * 2 / 3) if small_cap else cohort.channels]
    electrodes = np.array([standard_position(name) for name in ch_names])

    def field(site: str, reach: float) -> np.ndarray:
        """Volume conduction: what each electrode sees of a source somewhere near `site`."""
        centre = np.array(standard_position(site)) + rng.normal(0, 0.008, 3)
        return 1 / (1 + (np.linalg.norm(electrodes - centre, axis=1) / reach) ** 2)

    freqs = np.fft.rfftfreq(_FILTER_SECONDS * cohort.sfreq, 1 / cohort.sfreq)
    exponent, alpha_hz = rng.uniform(1.3, 1.7), rng.uniform(8.5, 11.5)
    background = (freqs > 0) * np.maximum(freqs, 1) ** (-exponent / 2)
    alpha = np.exp(-(((freqs - alpha_hz) / 1.2) ** 2))
    high = (freqs >= _CLASS_BAND[0]) & (freqs <= _CLASS_BAND[1])
    sources = [
        *((background, 9 * rng.lognormal(0, 0.3), field(site, 0.04)) for site in _BACKGROUND_SITES),
        *((alpha, 9 * rng.lognormal(0, 0.5), field(site, 0.06)) for site in ("O1", "O2")),
        (high, rng.lognormal(0, 0.12), field("C3", 0.05) + field("C4", 0.05)),
    ]
    spectra, microvolts, fields = (np.array(part, float) for part in zip(*sources, strict=True))
    filters = np.fft.fftshift(np.fft.irfft(spectra), axes=1) * np.hanning(2 * len(freqs) - 2)
    filters *= (microvolts / np.linalg.norm(filters, axis=1))[:, None]
    contact = rng.lognormal(0, 0.1, (len(ch_names), 1))
    return _Head(
        ch_names,
        filters,
        mixing=fields.T * contact,
        eyes=field("Fpz", 0.045),
        jaw=field("T7", 0.035) + field("T8", 0.035),
        line=rng.lognormal(1, 0.7, len(ch_names)) * (cohort.sfreq > 2 * _LINE_HZ),
    )


def _blocks(
    head: _Head, class_microvolts: float, seconds: int, sfreq: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Consecutive `(n_channels, n_times)` pieces of one recording, in microvolts."""
    from scipy.signal import fftconvolve

    n_sources, n_taps = head.filters.shape
    noise = rng.standard_normal((n_sources, n_taps - 1))
    # The class source waxes and wanes, so some windows of each class look like the other.
    knots = np.arange(0, seconds + 4, 4)
    strength = class_microvolts * rng.lognormal(0, 0.35, len(knots))
    for first in range(0, seconds, _BLOCK_SECONDS):
        times = np.arange(first * sfreq, min(first + _BLOCK_SECONDS, seconds) * sfreq) / sfreq
        fresh = rng.standard_normal((n_sources, len(times)))
        noise = np.hstack([noise[:, 1 - n_taps :], fresh])  # carried over, so blocks join smoothly
        sources = fftconvolve(noise, head.filters, mode="valid", axes=1)
        sources[-1] *= np.interp(times, knots, strength)
        sensor_noise = rng.standard_normal((len(head.ch_names), len(times)))
        yield head.mixing @ sources + sensor_noise + _artefacts(head, times, sfreq, rng)


def _artefacts(head: _Head, times: np.ndarray, sfreq: int, rng: np.random.Generator) -> np.ndarray:
    """Blinks, bursts of muscle and mains hum, alike in both classes."""

    def bumps(per_minute: float, seconds: float) -> np.ndarray:
        envelope, shape = np.zeros(len(times)), np.hanning(round(seconds * sfreq))
        for _ in range(rng.poisson(per_minute * len(times) / sfreq / 60)):
            start = rng.integers(max(1, len(times) - len(shape)))
            envelope[start : start + len(shape)] += shape[: len(times)] * rng.lognormal(0, 0.25)
        return envelope

    blinks = 120 * bumps(per_minute=10, seconds=0.35)
    muscle = 15 * bumps(per_minute=2, seconds=1.0) * np.diff(rng.standard_normal(len(times) + 1))
    hum = np.sin(2 * np.pi * _LINE_HZ * times)
    return np.outer(head.eyes, blinks) + np.outer(head.jaw, muscle) + np.outer(head.line, hum)
