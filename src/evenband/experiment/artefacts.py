"""The controls that ask whether it is the brain: the eyes alone, and the muscles alone."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evenband.data.corpus import Corpus
from evenband.data.cutting import all_windows
from evenband.data.listing import find_listing
from evenband.data.opening import cached
from evenband.data.windows import Montage, Windows
from evenband.decoding.features import Features
from evenband.decoding.learners.learner import Fitted, InnerSplits, Learner
from evenband.decoding.learners.probe import Probe
from evenband.dsp.bands import Band
from evenband.electrodes.eyes import near_the_eyes
from evenband.errors import EvenbandError
from evenband.experiment.models import Model, event_offset
from evenband.experiment.sources import Context
from evenband.models.artefacts import (
    EYE_HERTZ,
    Eyes,
    EyeSettings,
    Muscles,
    MuscleSettings,
    muscle_bands,
)
from evenband.models.channels import restricted, union
from evenband.models.encoder import Encoder
from evenband.results.scores import EYES, MUSCLES
from evenband.text import listed

ARTEFACTS = (EYES, MUSCLES)


@dataclass(frozen=True)
class Artefact(Model):
    def identity(self) -> object:
        return self.name

    def _learner(self, context: Context) -> Learner:
        assert context.corpus is not None
        return _Control(self.name, event_offset(context.corpus) is not None)


@dataclass(frozen=True)
class _Control(Learner):
    """It keeps the recorded reference: an average would bring in every other channel."""

    name: str
    is_timed: bool

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        spec = features.spec
        top = spec.passband.high if spec.passband else np.inf
        encoder = reader_of(self.name, train, spec.task.band, top, self.is_timed)
        return Probe(encoder, ["flatten"]).fit(train, splits, features)


def reader_of(
    name: str,
    windows: Windows,
    band: tuple[float, float],
    top: float | None,
    is_timed: bool = False,
) -> Encoder:
    """The features of that control. Raises `EvenbandError` if these windows allow none."""
    usable = Band(band[0], min(windows.table["bandwidth"].median(), band[1], top or np.inf))
    if name == MUSCLES:
        if bands := muscle_bands(usable):
            return Muscles(MuscleSettings(bands=bands))
        raise EvenbandError(
            f"{name} cannot be scored: it reads what lies above 45 Hz, and the usable signal "
            f"ends at {usable.high:g} Hz."
        )
    cap = union(windows.present_montages)
    near = np.isin(range(len(cap.ch_names)), near_the_eyes(cap.ch_names, cap.positions))
    if not near.any():
        raise EvenbandError(
            f"{name} cannot be scored: there is no EOG, and no channel is known to lie on the "
            f"forehead or temples ({listed(cap.ch_names, 5)})."
        )
    if usable.low >= EYE_HERTZ:
        raise EvenbandError(
            f"{name} cannot be scored: it reads what lies below {EYE_HERTZ} Hz, and `band` begins "
            f"at {usable.low:g} Hz."
        )
    return Eyes(EyeSettings(channels=restricted(cap, near.tolist()), is_timed=is_timed))


def with_eog(corpus: Corpus, windows: Windows) -> Windows:
    """With the EOG that preparation left out, read anew, where the recordings are at hand."""
    dropped = corpus.summary()["dropped"]
    names = sorted({each["channel"] for each in dropped if "EOG" in each["reason"].upper()})
    task = corpus.task
    if not names or len(corpus.shards) > 1 or not (task.data and task.data.exists()):
        return windows
    keys = {"pick": names, "reference": None, "reject": 0, "montage": None}
    try:
        listing = find_listing(task.updated(keys))
        own = set(windows.table["recording"]) & listing.recordings.keys()
        listing = replace(
            listing, recordings={name: listing.recordings[name] for name in sorted(own)}
        )
        found = Corpus([cached(listing)])
        eog = all_windows(found) if len(found.files) else None
    except EvenbandError:  # the EOG is broken, and the frontal channels still serve
        return windows
    return windows if eog is None else _joined(windows, eog)


def _joined(windows: Windows, eog: Windows) -> Windows:
    """An EOG channel that a window lacks is silent there."""
    ours, theirs = (
        pd.MultiIndex.from_frame(w.table[["recording", "onset"]]) for w in (windows, eog)
    )
    partners, names = theirs.get_indexer(ours), eog.ch_names
    numbers, added = (
        eog.table["montage"].to_numpy(),
        tuple(f"EOG{n + 1}" for n in range(len(names))),
    )
    slots = [[names.index(name) for name in cap.ch_names] for cap in eog.montages]

    def read(row: int, start: int, n_times: int) -> np.ndarray:
        signal, first = windows.places[row]
        extra = np.zeros((len(names), n_times), np.float32)
        if (partner := partners[row]) >= 0:
            other, its_first = eog.places[partner]
            extra[slots[numbers[partner]]] = eog.reader(other, its_first + start, n_times)
        return np.vstack([windows.reader(signal, first + start, n_times), extra])

    montages = [
        Montage(cap.ch_names + added, cap.positions + (None,) * len(added))
        for cap in windows.montages
    ]
    places = np.column_stack([np.arange(len(windows)), np.zeros(len(windows), int)])
    return replace(windows, montages=montages, places=places, reader=read)
