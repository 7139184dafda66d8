"""What a study says of the signal itself: what drives each model, and the evoked responses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenband.data.splits import SUBSETS, Fold
from evenband.data.windows import Windows
from evenband.decoding.features import FeatureStore
from evenband.dsp.bands import Band
from evenband.electrodes import Position
from evenband.electrodes.names import name_key
from evenband.errors import EvenbandError
from evenband.evaluation.erp import Averages, averages_of, erp_of
from evenband.evaluation.explanation import Explainer
from evenband.evaluation.over_time import decode_over_time
from evenband.experiment.anonymity import Pseudonyms
from evenband.models.channels import union
from evenband.results.explanation import Erp
from evenband.text import listed


def explainer_of(
    store: FeatureStore, tested: np.ndarray, offset: float | None, pseudonyms: Pseudonyms | None
) -> Explainer:
    """For the rows `tested`, as the classical models take them."""
    windows, (low, high) = _taken(store, any_reference=True)[tested], store.task.band
    if pseudonyms:
        named = pseudonyms.in_table(windows.table.reset_index())
        windows = replace(windows, table=named.sort_values("index", ignore_index=True))
    top = min(high, windows.table["bandwidth"].median(), store.top or high)
    return Explainer(windows, Band(np.floor(low), np.ceil(top) + 1), offset)


def evoked_responses(
    store: FeatureStore, folds: Sequence[Fold], offset: float, shown: Sequence[str]
) -> tuple[Erp, Averages]:
    """Under the task's own reference. No window is tested in two of the `folds`."""
    windows = _taken(store, any_reference=False)
    used = [fold.rows(windows.table, subset) for fold in folds for subset in SUBSETS]
    rows = np.unique(np.concatenate(used))
    windows, decoding = windows[rows], None

    def cleaned(fold: Fold) -> Windows:
        train = np.union1d(*(fold.rows(store.windows.table, s) for s in ("train", "validation")))
        return store.spec_of(train, any_reference=False).taken(store.windows)[rows]

    if folds[0].train:
        decoding = decode_over_time(windows, folds, offset, cleaned if store.task.ocular else None)
    averages = averages_of(windows, offset)
    return erp_of(averages, decoding, shown), averages


def channels_named(names: Sequence[str], windows: Windows) -> list[str]:
    known = {name_key(name): name for name in windows.ch_names}
    if unknown := [name for name in names if name_key(name) not in known]:
        raise EvenbandError(
            f"`channels` in [erp] names {listed(unknown)}, which no window has. Choose from "
            f"{listed(known.values(), 64)}."
        )
    return [known[name_key(name)] for name in names]


def sites_of(windows: Windows) -> dict[str, Position]:
    cap = union(windows.present_montages)
    places = zip(cap.ch_names, cap.positions, strict=True)
    return {name: tuple(np.round(at, 4).tolist()) for name, at in places if at}


def _taken(store: FeatureStore, any_reference: bool) -> Windows:
    return store.taken(store.spec_of(np.arange(len(store.windows)), any_reference))
