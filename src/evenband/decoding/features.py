"""Pooled features of every window, computed once and shared by all folds."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evenband.data.splits import Unit
from evenband.data.task import Task
from evenband.data.windows import Windows
from evenband.decoding.centring import centred
from evenband.decoding.decoder import Decoder, Wiring
from evenband.decoding.embedder import Block, Embedder
from evenband.decoding.heads import Head
from evenband.decoding.input_spec import InputSpec
from evenband.models.encoder import Encoder
from evenband.models.pooling import View
from evenband.models.wrapped import Wrapped
from evenband.progress import progress, say_once
from evenband.training.inference import infer
from evenband.training.runtime import Runtime

_MOST_FITS_KEPT = 256
_MOST_SAMPLES_KEPT = 2**28
_MOST_BYTES_KEPT = 2**32
_MAX_FP32_VALUES = 2**28  # past 1 GiB, features are kept in half precision
_MAX_VALUES = 2**31  # past 4 GiB, a pooling is tried only if there is no smaller one


class Rows:
    """Some rows of an array, numbered from 0. Only what is asked for is copied."""

    def __init__(self, values: np.ndarray, rows: np.ndarray) -> None:
        self._values, self._rows = values, rows
        self.shape = (len(rows), values.shape[1])

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        return self._values[self._rows[rows], columns]


class FeatureStore:
    """One task's windows, and the features of them that were last used.

    Features are known by what made them, so all folds and models that use one encoder share them.
    """

    def __init__(
        self, windows: Windows, task: Task, runtime: Runtime, top: float | None = None
    ) -> None:
        """`task` has the keys that a decoder is to remember. Nothing over `top` Hz is used."""
        self.windows, self.task, self.runtime, self.top = windows, task, runtime, top
        self._kept: dict[Hashable, tuple[Sequence[View], dict[View, np.ndarray]]] = {}
        self._fits: dict[Hashable, Any] = {}
        self._specs: dict[Hashable, InputSpec] = {}
        self._signal: tuple[Hashable, Windows] | None = None

    def of(self, rows: np.ndarray) -> "FeatureStore":
        """A store of those windows alone, so that a fit on a few does not encode them all."""
        return FeatureStore(self.windows[rows], self.task, self.runtime, self.top)

    def for_training(
        self, rows: np.ndarray, seed: int, any_reference: bool
    ) -> tuple[Windows, "Features"]:
        spec = self.spec_of(rows, any_reference)
        return self.taken(spec)[rows], Features(self, rows, spec, self.runtime, seed)

    def spec_of(self, rows: np.ndarray, any_reference: bool) -> InputSpec:
        """Kept, since it may hold an ICA that every model of a fold shares."""
        if (key := (hash(rows.tobytes()), any_reference)) not in self._specs:
            self._specs[key] = InputSpec.of(self.windows[rows], self.task, any_reference, self.top)
        return self._specs[key]

    def logits(self, decoder: Decoder, rows: np.ndarray) -> np.ndarray:
        embedder, unit = decoder.embedder, decoder.wiring.centred_by
        keys = [(encoder.identity(), decoder.spec.key, unit) for encoder in embedder.encoders]
        kept = [self._kept[key][1] if key in self._kept else {} for key in keys]
        is_narrow = decoder.spec.lacks(self.windows.table["bandwidth"].iloc[rows].min())
        if (
            is_narrow
            or decoder.wiring.piece
            or any(view not in kept[n] for n, view in embedder.blocks)
        ):
            return decoder.window_logits(self.windows[rows], self.runtime)
        return decoder.block_logits([kept[n][view] for n, view in embedder.blocks], rows)

    def taken(self, spec: InputSpec) -> Windows:
        """Every model reads them in every fold, so up to 1 GiB of them stay in memory."""
        if self._signal is None or self._signal[0] != spec.key:
            windows = spec.taken(self.windows)
            if len(windows) * len(spec.channels.ch_names) * windows.n_times <= _MOST_SAMPLES_KEPT:
                windows = windows.remembered()
            self._signal = spec.key, windows
        return self._signal[1]

    def _features(
        self, encoder: Encoder, views: Sequence[View], spec: InputSpec, unit: Unit | None
    ) -> dict[View, np.ndarray]:
        key = (encoder.identity(), spec.key, unit)
        asked, features = self._kept.pop(key, ((), {}))
        if list(asked) != list(views) and unit:
            plain = self._features(encoder, views, spec, None)
            features = {v: centred(values, self.windows.table, unit) for v, values in plain.items()}
        elif list(asked) != list(views):
            slots = spec.channels.ch_names
            features = _extract(encoder, self.taken(spec), slots, views, self.runtime)
        self._kept[key] = views, features
        sizes = {k: sum(v.nbytes for v in kept.values()) for k, (_, kept) in self._kept.items()}
        while len(self._kept) > 1 and sum(map(sizes.__getitem__, self._kept)) > _MOST_BYTES_KEPT:
            del self._kept[next(iter(self._kept))]
        return features


@dataclass(frozen=True)
class Features:
    """A learner's view of a store: the training rows, and no others."""

    _store: FeatureStore
    _rows: np.ndarray
    spec: InputSpec
    runtime: Runtime
    seed: int
    centred_by: Unit | None = None

    def memo[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """For what several models fit alike on these rows."""
        fits, key = (
            self._store._fits,
            (key, self.spec.key, self._digest, self.seed, self.centred_by),
        )
        if key not in fits:
            fits[key] = compute()
            if len(fits) > _MOST_FITS_KEPT:
                del fits[next(iter(fits))]
        return fits[key]

    def fitted(self, encoder: Encoder, rows: np.ndarray) -> Encoder:
        """`encoder.fit` on those training rows."""
        if not encoder.needs_fit:
            return encoder

        def fit() -> Encoder:
            with self.runtime.seeded(self.seed):
                return encoder.fit(self._store.taken(self.spec)[self._rows[rows]])

        return self.memo((encoder.identity(), hash(rows.tobytes())), fit)

    @cached_property
    def _digest(self) -> int:
        return hash(self._rows.tobytes())

    def of(self, encoder: Encoder, views: Sequence[View]) -> dict[View, Rows]:
        """`(n_rows, n_features)` for each of the `views` that differs from the others."""
        features = self._store._features(encoder, views, self.spec, self.centred_by)
        return {view: Rows(values, self._rows) for view, values in features.items()}

    def decoder(
        self, encoder: Encoder, view: View, heads: Sequence[Head], piece: int | None = None
    ) -> Decoder:
        windows = self._store.windows
        wiring = Wiring(
            classes=windows.classes,
            n_times=windows.n_times,
            reads=[[0]] * len(heads),
            piece=piece,
            centred_by=self.centred_by,
        )
        return Decoder(Embedder([encoder], [Block(0, view)], self.spec), heads, wiring).eval()


def _extract(
    encoder: Encoder,
    windows: Windows,
    slots: Sequence[str],
    views: Sequence[View],
    runtime: Runtime,
) -> dict[View, np.ndarray]:
    features: dict[View, np.ndarray] = {}
    with progress(f"Encoding with {encoder.kind}", len(windows)) as advance:
        for rows, montage, grid in infer(encoder, encoder.encode, windows, runtime):
            if not features:
                widths = {v: encoder.pooled(grid[:1], [v], montage, slots).shape[1] for v in views}
                features = _allocated(
                    widths, len(windows), isinstance(encoder, Wrapped) or bool(encoder.code)
                )
            for view, values in features.items():
                values[rows] = encoder.pooled(grid, [view], montage, slots).cpu().numpy()
            advance(amount=len(rows))
    return features


def _allocated(widths: dict[View, int], n_windows: int, any_scale: bool) -> dict[View, np.ndarray]:
    """Features of `any_scale` could leave the range of half precision."""
    features = {}
    for (_, width), view in {(v.part, w): v for v, w in reversed(widths.items())}.items():
        if n_windows * width > _MAX_VALUES and width > min(widths.values()):
            say_once(f"The pooling {view} is left out: {width:,} features a window are too many.")
        else:
            is_full = any_scale or n_windows * width <= _MAX_FP32_VALUES
            features[view] = np.empty((n_windows, width), "f4" if is_full else "f2")
    return features
