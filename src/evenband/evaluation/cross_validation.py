"""Fitting a learner in each fold, and predicting that fold's test windows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evenband.data.clusters import clusters_of
from evenband.data.splits import Fold
from evenband.decoding.adapting.usual import UsualLogits
from evenband.decoding.decoder import Decoder
from evenband.decoding.features import FeatureStore
from evenband.decoding.learners.learner import Fitted, InnerSplits, Learner, Mode
from evenband.decoding.predictions import prediction_table
from evenband.decoding.temperature import trust
from evenband.results.record import Result
from evenband.results.scores import Chosen, Procedure
from evenband.storage import atomic
from evenband.storage.folder import Codec
from evenband.training.schedule import EXECUTION


class Notes(Result):
    """What the folds chose, and had to say."""

    mode: Mode = "probe"
    chosen: list[Chosen] = []
    chosen_on: list[str] = []
    remarks: list[str] = []
    procedure: Procedure | None = None
    has_validation: bool = False
    parameters: int | None = None
    flops: int | None = None
    n_labelled: float | None = None


class Predictions(NamedTuple):
    """`table` has a row for each test window: what is known of it, its `fold` and the answer."""

    table: pd.DataFrame
    notes: Notes


def fit_fold(learner: Learner, store: FeatureStore, fold: Fold, seed: int) -> Fitted:
    table = store.windows.table
    rows = np.union1d(fold.rows(table, "train"), fold.rows(table, "validation"))
    if fold.only is not None:
        store, rows = store.of(rows), np.arange(len(rows))
    train, features = store.for_training(rows, seed, learner.takes_any_reference)
    splits, scale = InnerSplits.of(train.table, fold), None
    if train.target.is_number and not learner.takes_raw_numbers:
        numbers = train.labels
        scale = float(numbers[splits.train].mean()), float(numbers[splits.train].std()) or 1.0
        train = replace(train, table=train.table.assign(label=(numbers - scale[0]) / scale[1]))
    fitted = learner.fit(train, splits, features)
    if fitted.splits:
        known = np.isfinite(fitted.held_out).all(1)
        held = train[fitted.splits.order[known]]
        factor = trust(fitted.held_out[known], held.labels, clusters_of(held.table)[1])
        decoder = fitted.decoder
        heads = [head.scaled(factor) for head in decoder.heads]
        usual = None
        if not train.target.is_number:
            usual = UsualLogits.of(factor * fitted.held_out[known], held.labels, train.table)
        wiring = decoder.wiring.model_copy(update={"scale": scale, "usual": usual})
        return fitted._replace(decoder=Decoder(decoder.embedder, heads, wiring).eval())
    return fitted


def predict_folds(
    fits: Iterable[Fitted], store: FeatureStore, folds: Sequence[Fold]
) -> Predictions:
    windows, notes, tables = store.windows, Notes(), []
    for number, (fold, fitted) in enumerate(zip(folds, fits, strict=True)):
        rows = fold.rows(windows.table, "test")
        tested, logits = windows[rows], store.logits(fitted.decoder, rows)
        tables.append(prediction_table(tested.table, logits, windows.target).assign(fold=number))
        remarks = fitted.decoder.embedder.remarks(tested.present_montages)
        notes.remarks = list(dict.fromkeys([*notes.remarks, *remarks]))
        notes.chosen.append(fitted.chosen)
        notes.mode, notes.procedure = fitted.mode, _procedure(fitted, notes.procedure)
        if splits := fitted.splits:
            notes.chosen_on = list(dict.fromkeys([*notes.chosen_on, splits.unit]))
            notes.has_validation |= bool(splits.fold.validation)
    if notes.procedure and 0 in (notes.procedure.ocular_sources or ()):
        notes.remarks.append("In some folds ICA found no ocular component, and removed nothing.")
    return Predictions(pd.concat(tables, ignore_index=True), notes)


def _procedure(fitted: Fitted, so_far: Procedure | None) -> Procedure:
    spec, earlier = fitted.decoder.spec, (so_far and so_far.ocular_sources) or []
    return Procedure(
        reference="average" if spec.is_averaged else spec.task.reference or "recorded",
        ocular_sources=[*earlier, len(spec.ocular.filters)] if spec.ocular else None,
        schedule=fitted.schedule and fitted.schedule.model_dump(mode="json", exclude=EXECUTION),
    )


def _read(path: Path) -> Predictions:
    table = pq.read_table(path, page_checksum_verification=True)
    notes = Notes.model_validate_json(table.schema.metadata[b"evenband"])
    return Predictions(table.to_pandas(), notes)


def _write(path: Path, predictions: Predictions) -> None:
    table = pa.Table.from_pandas(predictions.table, preserve_index=False)
    metadata = table.schema.metadata | {b"evenband": predictions.notes.model_dump_json()}
    with atomic(path) as temporary:
        pq.write_table(table.replace_schema_metadata(metadata), temporary, write_page_checksum=True)


PARQUET = Codec(".parquet", _read, _write)
