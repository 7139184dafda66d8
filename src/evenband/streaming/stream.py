"""`Stream`: chunks of signal in, a row for each completed window out."""

import heapq
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from pandas.api.internals import create_dataframe_from_blocks

from evenband.data.task import Task
from evenband.data.windows import Montage
from evenband.decoding.decoder import Decoder
from evenband.decoding.input_spec import InputSpec
from evenband.dsp.resample import FLAT_SHARE
from evenband.errors import EvenbandError
from evenband.experiment.job import PathLike
from evenband.experiment.resolving import load_decoder
from evenband.models.channels import missing
from evenband.progress import say
from evenband.recordings.recording import SFREQ
from evenband.recordings.source import check_rate
from evenband.settings import KeyValues
from evenband.streaming.cleaning import Cleaner
from evenband.streaming.history import History
from evenband.text import listed
from evenband.training.inference import needs_cpu

NO_COMMAND = "no command"
OWN_KEYS = ("stride", "offset", "rename", "line_freq", "reject")
_LATEST_MARKER_SECONDS = 10  # after the end of its window


class _Answer(NamedTuple):
    onset: float
    label: str | None
    outputs: np.ndarray
    rejected: bool
    missing_channels: str
    unfamiliar: bool


class Stream:
    """Decodes a signal while it arrives, and waits for no sample after a window's end.

    Parameters
    ----------
    decoder : str, Path or Decoder
        A decoder's folder, or what `evenband.load` gives for it.
    sfreq : float
        The signal's sampling rate, in Hz.
    ch_names : list of str
        The name of each row of a chunk. Those that the decoder does not know are ignored.
    stride : float, optional
        Seconds from one window to the next, or 0 for one window at each `mark`. Default: the
        decoder's own, or else the window's length.
    threshold : float, optional
        The prediction is "no command" if no class has this probability, or if the window is
        rejected.
    name : str
        For the column `recording`.
    unit : str or float
        Of the chunks, if they are not in microvolts.
    **task_keys
        `offset`, `rename`, `line_freq` and `reject`, in place of the decoder's.

    Examples
    --------
    >>> stream = evenband.Stream("decoder", sfreq=500, ch_names=["C3", "Cz", "C4"], stride=0.25)
    >>> for chunk in amplifier:
    ...     for row in stream.push(chunk).itertuples():
    ...         print(row.onset, row.prediction)
    """

    def __init__(
        self,
        decoder: PathLike | Decoder,
        *,
        sfreq: float,
        ch_names: Sequence[str],
        stride: float | None = None,
        threshold: float | None = None,
        name: str = "stream",
        unit: str | float = "uV",
        **task_keys: object,
    ) -> None:
        self.decoder = decoder = load_decoder(decoder).eval()
        _check(decoder, threshold, task_keys)
        check_rate(sfreq)
        spec, self.sfreq, self.threshold, self.name = decoder.spec, float(sfreq), threshold, name
        self._task = task = live_task(spec, {"stride": stride, "unit": unit, **task_keys})
        self.stride = (spec.task.stride or task.window) if stride is None else task.stride
        try:
            self._cleaner = cleaner = Cleaner(task, self.sfreq, list(map(str, ch_names)))
        except EvenbandError as error:
            raise EvenbandError(f"The stream: {error}") from None
        spec.check(cleaner.ch_names, "The stream")
        if absent := missing(spec.usual, cleaner.ch_names):
            say(f"Going on without {listed(absent, 64)}.")
        if spec.task.is_timed and spec.task.band[0] and not spec.is_causal:
            say(
                "This decoder was scored with what the filter brings in from after each window. It "
                "may do worse live. For a score that holds, `fit` with lookahead = false."
            )
        self._top = _top(spec, self.sfreq)
        self._n_rows, self._target = len(ch_names), decoder.target
        self._is_classical = needs_cpu(decoder)
        self._device = decoder.heads[0].sharpness.device
        spare = _LATEST_MARKER_SECONDS + max(-task.offset - task.window, 0)
        self._history = History(len(cleaner.rows), cleaner.filter.n_needed + round(spare * sfreq))
        self._n_slid, self._order = 0, count()
        self._marked: list[tuple[float, int, str | None]] = []
        self._empty = self._table([])
        noise = np.random.default_rng(0).normal(0, 20, (len(cleaner.ch_names), task.n_times))
        self._outputs(noise.astype(np.float32), cleaner.ch_names)  # the first call fills caches

    @property
    def seconds(self) -> float:
        """The time of the next sample. The first is at 0, and gaps count."""
        return self._history.count / self.sfreq

    def push(self, chunk: ArrayLike, gap: float = 0.0) -> pd.DataFrame:
        """Add samples, and get the windows that they complete.

        Parameters
        ----------
        chunk : array of shape (n_channels, n_times)
            Microvolts, of any length. A lost sample is NaN.
        gap : float
            Seconds of signal that were lost just before `chunk`. No window reaches across a gap,
            however short.

        Returns
        -------
        DataFrame
            A row for each window, with the columns of `evenband.predict`. A window that cannot be
            decoded is `rejected`, and has the prediction "no command" and no probabilities.
        """
        samples, history = self._checked(chunk, gap), self._history
        answers: list[_Answer] = []
        if gap:
            n_lost = round(gap * self.sfreq)
            history.skip(n_flagged := min(n_lost, self._cleaner.filter.n_window))
            answers += self._due()
            history.skip(n_lost - n_flagged)
            if self.stride and n_lost > n_flagged:  # windows wholly within the gap get no rows
                first = math.floor((self.seconds - self._task.window) / self.stride) + 1
                self._n_slid = max(self._n_slid, first)
        step = round(self.sfreq)
        for first in range(0, max(samples.shape[1], 1), step):
            history.append(samples[:, first : first + step])
            answers += self._due()
        return self._table(answers) if answers else self._empty.copy(deep=False)

    def mark(self, onset: float | None = None, label: str | None = None) -> None:
        """Ask for one window at a marker. The `push` that completes it returns its row.

        Parameters
        ----------
        onset : float, optional
            The marker's time on the clock of `seconds`; by default now. The window begins `offset`
            seconds later. A marker may be given ahead, or up to 9 s after its window has ended.
        label : str, optional
            For the column `label`.
        """
        if self.stride:
            raise EvenbandError("This stream slides. For windows at markers, give it stride=0.")
        if not math.isfinite(onset := self.seconds if onset is None else onset):
            raise EvenbandError(f"A marker's onset is {onset}. Give seconds from the first sample.")
        heapq.heappush(self._marked, (onset + self._task.offset, next(self._order), label))

    def _checked(self, chunk: ArrayLike, gap: float) -> np.ndarray:
        samples = np.asarray(chunk)
        if samples.ndim != 2 or len(samples) != self._n_rows or samples.dtype.kind not in "fiu":
            raise EvenbandError(
                f"The chunk holds {samples.dtype} values of shape {samples.shape}. Give real "
                f"numbers as ({self._n_rows}, n_times), with a row for each of `ch_names`."
            )
        if not 0 <= gap < math.inf:
            raise EvenbandError(f"`gap` is {gap}. Give the seconds that were lost, 0 or more.")
        with np.errstate(over="ignore"):
            return samples[self._cleaner.rows].astype(np.float32, copy=False)

    def _due(self) -> Iterator[_Answer]:
        while self.stride or self._marked:
            onset = self._n_slid * self.stride if self.stride else self._marked[0][0]
            start = round(onset * SFREQ) / SFREQ
            stop = math.ceil(round((start + self._task.n_times / SFREQ) * self.sfreq, 4))
            if stop > self._history.count:
                return
            if self.stride:
                self._n_slid += 1
                yield self._answer(start, None, start, stop)
            else:
                yield self._answer(onset, heapq.heappop(self._marked)[2], start, stop)

    def _answer(self, onset: float, label: str | None, start: float, stop: int) -> _Answer:
        spec, samples = self.decoder.spec, self._history.before(stop, self._cleaner.filter.n_needed)
        values, names, rejected = self._cleaner(samples, stop / self.sfreq - start)
        absent = ", ".join(missing(spec.usual, names))
        if not names or (absent and spec.refusal(names)):
            nothing = np.full(self._target.n_outputs, np.nan)
            return _Answer(onset, label, nothing, True, absent, False)
        outputs, unfamiliar = self._outputs(values, names)
        return _Answer(onset, label, outputs, rejected, absent, unfamiliar)

    def _outputs(self, values: np.ndarray, names: tuple[str, ...]) -> tuple[np.ndarray, bool]:
        decoder, montage = self.decoder, Montage(names, (None,) * len(names))
        with torch.inference_mode(), _one_thread(self._is_classical):
            signal = torch.from_numpy(values[None])
            logits = decoder.logits(signal.to(self._device), montage, self._top)[0].cpu().double()
            familiar = decoder.spec.familiar
            is_strange = familiar and familiar.is_strange(
                decoder.spec.take(signal, montage)[0].numpy()
            )
            outputs = logits if self._target.is_number else logits.softmax(0)
        return outputs.numpy(), bool(is_strange)

    def _table(self, answers: Sequence[_Answer]) -> pd.DataFrame:
        def column(field: str, dtype: type) -> np.ndarray:
            return np.array([getattr(answer, field) for answer in answers], dtype)

        target, rejected, n_rows = self._target, column("rejected", bool), len(answers)
        outputs = column("outputs", float).reshape(n_rows, target.n_outputs)
        predictions = target.answers(outputs)
        if not target.is_number:
            is_sure = outputs.max(1) >= (self.threshold or 0)
            predictions[~is_sure | (rejected & (self.threshold is not None))] = NO_COMMAND
        columns = {
            "recording": np.full(n_rows, self.name, object),
            "subject": np.full(n_rows, None),
            "onset": column("onset", float),
            **({} if self.stride else {"label": column("label", object)}),
            "prediction": predictions,
            **dict(zip(target.columns, outputs.T, strict=False)),
            "rejected": rejected,
            "missing_channels": column("missing_channels", object),
            **({"unfamiliar": column("unfamiliar", bool)} if self.decoder.spec.familiar else {}),
        }
        # A tenth of the constructor's time; and text stays `object`, whichever rows there are.
        blocks = [(values[None], np.array([n])) for n, values in enumerate(columns.values())]
        return create_dataframe_from_blocks(
            blocks, pd.RangeIndex(n_rows), _index(tuple(columns)).view()
        )


@lru_cache(maxsize=16)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def live_task(spec: InputSpec, keys: KeyValues) -> Task:
    """The decoder's task with `keys`, reading only the decoder's channels."""
    task = spec.task.updated({key: value for key, value in keys.items() if value is not None})
    restores = task.restore_reference
    if restores is None:
        restores = spec.averages or task.reference not in (None, "recorded")
    pick = list(dict.fromkeys([*spec.channels.ch_names, *task.rename]))
    return task.updated({"pick": pick, "restore_reference": restores})


def _check(decoder: Decoder, threshold: float | None, task_keys: KeyValues) -> None:
    if unit := decoder.wiring.centred_by:
        raise EvenbandError(
            f"This decoder is calibrated to each {unit}, which a stream cannot wait for. Run "
            "`evenband adapt` on a recording of this person, and stream the decoder that it gives."
        )
    if unknown := [f"`{key}`" for key in task_keys if key not in OWN_KEYS]:
        raise EvenbandError(
            f"A stream takes no {listed(unknown)}. Of the task's keys, it takes {listed(OWN_KEYS)}."
        )
    if threshold is not None and decoder.target.is_number:
        raise EvenbandError(
            "This decoder gives a number, not probabilities. Leave `threshold` out."
        )
    if threshold is not None and not 0 <= threshold <= 1:
        raise EvenbandError(f"`threshold` is {threshold}. Give a probability, from 0 to 1.")


def _top(spec: InputSpec, sfreq: float) -> float | None:
    """The highest frequency that the stream has, if the decoder was fitted on higher ones."""
    top = FLAT_SHARE * min(sfreq, SFREQ)
    if not spec.lacks(top):
        return None
    say(
        f"Nothing above {top:g} Hz is usable in the stream, and the decoder was fitted on up to "
        f"{spec.bandwidth:g} Hz. Its score may not hold; `fit` with a narrower `band`."
    )
    return top if spec.masks else None


@contextmanager
def _one_thread(is_small: bool) -> Iterator[None]:
    """For one window of classical features, waking other threads costs more than they save."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if is_small else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
