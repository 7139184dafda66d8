"""The windows that a study scores, and the classical models that suit them."""

from dataclasses import replace

from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows, positive_class
from evenband.data.splits import unit_of
from evenband.data.windows import Windows
from evenband.experiment.models import LONGEST_TRIAL_SECONDS, has_trials
from evenband.progress import say
from evenband.text import counted, listed

_FEWEST_FOR_COVARIANCES = 5


def scorable_windows(corpus: Corpus) -> Windows:
    """The labelled windows, less those that a split by subject could not place."""
    windows = labelled_windows(corpus)
    unplaced = windows.table["subject"].isna().to_numpy()
    if unit_of(corpus.task) == "subject" and unplaced.any() and not unplaced.all():
        names = windows.table["recording"][unplaced].unique()
        say(f"Left out of scoring, as their subject is unknown: {listed(names)}.")
        windows = windows[~unplaced]
    if n_rejected := sum(windows.tally["rejected"].values()):
        say(f"Left out {counted(n_rejected, 'window')} over the `reject` limit.")
    present = set(windows.table["label"])
    classes = [name for name in windows.classes if name in present]
    return replace(windows, classes=classes, positive=positive_class(corpus.task, classes))


def usual_controls(corpus: Corpus, windows: Windows) -> tuple[str, ...]:
    """The general ones, and those that a specialist in this kind of task would use."""
    general = ("bandpower", "spectrum", "riemann")
    if has_trials(corpus):
        is_number = windows.target.is_number
        return *general, *(("waveform",) if is_number else ("xdawn", "waveform", "cca"))
    is_long = corpus.task.window > LONGEST_TRIAL_SECONDS
    is_sparse = len(windows.ch_names) < _FEWEST_FOR_COVARIANCES
    return *general, "trees" if is_long or is_sparse else "lagged"
