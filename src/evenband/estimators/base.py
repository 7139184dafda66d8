"""What the estimators share: their parameters, and the way from X to windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import (
    BaseEstimator,
)
from sklearn.utils import Tags

from evenband.data.corpus import Corpus
from evenband.data.epochs import EpochsLike, Preprocess, as_windows, read_epochs
from evenband.data.in_memory import as_corpus
from evenband.data.target import holds_numbers
from evenband.data.task import Task
from evenband.data.windows import Windows
from evenband.decoding.decoder import Decoder
from evenband.decoding.input_spec import InputSpec
from evenband.errors import EvenbandError, validated
from evenband.experiment.job import ConfigLike, Job, training_flags
from evenband.experiment.resolving import (
    ModelLike,
    find_decoder,
)
from evenband.models.channels import missing
from evenband.progress import say
from evenband.recordings.recording import SFREQ
from evenband.recordings.transform import Preprocessing
from evenband.settings import KeyValues
from evenband.text import counted, listed
from evenband.training.runtime import Runtime

PREPROCESSING = (*Preprocessing.model_fields, "offset", "reject")
DEFAULT = Task()
_UNNAMED = "X, for which `ch_names` is not set,"


class Estimator(BaseEstimator):
    """scikit-learn reads parameters from each class's own signature, so each lists them all."""

    model: ModelLike
    sfreq: float | None
    ch_names: Sequence[str] | None
    unit: str | float | None
    preprocess: Preprocess
    process: str
    n_steps: int | None  # an estimator with `steps` is taken for a pipeline, as by MOABB
    n_epochs: float | None
    batch_size: int | None
    seed: int
    device: str
    precision: str
    config: ConfigLike

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True
        return tags

    def _remember(self, arguments: KeyValues) -> None:
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _job(self, **flags: Any) -> Job:
        training = training_flags(self.n_steps, self.n_epochs, self.batch_size)
        return Job.make(
            self.seed, self.device, self.precision, self.config, training=training, **flags
        )

    def _lender(self) -> Decoder | None:
        """The decoder that `model` names, if it names one."""
        if decoder := find_decoder(self.model):
            own, fitted = (
                task.model_dump(mode="json") for task in (self._task(), decoder.spec.task)
            )
            for key in ("band", "reference", "baseline"):
                if own[key] != fitted[key]:
                    raise EvenbandError(
                        f"This decoder was fitted with {key}={fitted[key]!r}. Give that too."
                    )
        return decoder

    def _task(self, like: Task | None = None) -> Task:
        keys = {key: getattr(like or self, key) for key in PREPROCESSING}
        keys |= {"unit": self.unit, "process": self.process}
        return validated(Task, keys, type(self).__name__)

    def _training_data(self, X: EpochsLike, **columns: np.ndarray) -> tuple[Windows, Corpus, Task]:
        """The windows under the `reject` limit. `columns` have a value for each epoch."""
        task, epochs = self._task(), read_epochs(X, self.sfreq, self.ch_names)
        task = task if epochs.tmin is None else task.updated({"offset": epochs.tmin})
        windows = as_windows(epochs, task, self.preprocess)
        self.n_features_in_, self._is_in_band = epochs.values.shape[1], False
        table = windows.table.assign(subject="0")
        for name, codes in columns.items():
            if len(codes) != len(windows):
                raise EvenbandError(
                    f"X has {len(windows)} epochs, but there are {len(codes)} values for their "
                    f"{name}s. Give one for each."
                )
            table[name] = pd.Series(codes, dtype=None if holds_numbers(codes) else object)
        if (rejected := table["rejected"].to_numpy()).all():
            raise EvenbandError(
                "Every epoch is over the `reject` limit. Check `unit`, or raise it."
            )
        if not any(np.ptp(values, axis=-1).any() for _, _, values in windows.chunks(64)):
            raise EvenbandError("Every epoch of X is flat. Check how it was made.")
        if rejected.any():
            say(f"Not trained on: {counted(int(rejected.sum()), 'epoch')} over the `reject` limit.")
        windows = replace(windows, table=table)[~rejected]
        task = task.updated({"target": "number"}) if holds_numbers(table["label"]) else task
        keys = task.model_dump(mode="json", include=set(PREPROCESSING))
        return windows, as_corpus(windows, task), Task(**keys, window=windows.n_times / SFREQ)

    def _new_windows(self, X: EpochsLike, spec: InputSpec, n_times: int) -> Windows:
        """Prepared as the training data was, which was `n_times` long."""
        epochs = read_epochs(X, self.sfreq, self.ch_names)
        windows = as_windows(epochs, self._task(spec.task), self.preprocess, self._is_in_band)
        offset = spec.task.offset
        if (
            spec.baseline
            and epochs.tmin is not None
            and abs(epochs.tmin - offset) > 1 / epochs.sfreq
        ):
            raise EvenbandError(
                f"X has epochs from {epochs.tmin:g} s, but the model takes its baseline from "
                f"epochs that begin at {offset:g} s. Cut them with that `tmin`."
            )
        for montage in windows.montages:
            spec.check(
                montage.ch_names, "X" if epochs.from_mne or self.ch_names is not None else _UNNAMED
            )
            is_fitted_cap = any(set(cap) <= set(montage.ch_names) for cap in spec.caps)
            if not is_fitted_cap:
                say(f"Going on without {listed(missing(spec.usual, montage.ch_names), 64)}.")
        # MNE's epochs include their last instant, and so are one sample longer.
        if not 0 <= windows.n_times - n_times <= np.ceil(SFREQ / epochs.sfreq):
            raise EvenbandError(
                f"X has epochs of {windows.n_times / SFREQ:g} s, but the model was fitted on "
                f"{n_times / SFREQ:g} s. Cut them to that length, or check `sfreq`."
            )
        return replace(windows, n_times=n_times)

    def _runtime(self) -> Runtime:
        return Runtime.choose(self.device, self.precision)
