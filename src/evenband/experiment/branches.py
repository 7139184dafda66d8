"""`branches.json`: what each branch of a pretrained BrainPro saw, learned and can tell apart."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from evenband.bias.sample import spread
from evenband.data.corpus import Corpus
from evenband.data.tiles import Tiles, usable_segments
from evenband.data.windows import Montage, Windows
from evenband.decoding.ridge import fit_ridge
from evenband.decoding.temperature import balanced_weights
from evenband.electrodes import standard_position
from evenband.models.brainpro.encoder import BrainProEncoder
from evenband.models.brainpro.settings import BRANCHES, PROCESSES, BranchName
from evenband.models.brainpro.template import PRIORS, REGIONS, TEMPLATE, place, region_of
from evenband.models.checkpoint import Checkpoint
from evenband.models.registry import build_encoder
from evenband.models.spectra import n_samples
from evenband.storage import write_json
from evenband.training.inference import inferred
from evenband.training.runtime import CPU, Runtime

BRANCHES_FILE = "branches.json"
_WINDOWS_A_DATASET = 240
_N_FOLDS = 3
_FEWEST_WINDOWS = 4 * _N_FOLDS


class _Dataset(TypedDict):
    name: str
    process: str
    n_windows: int
    montages: list[dict[str, object]]


def write_branches(
    folder: Path, corpora: Sequence[Corpus], allowed: Sequence[np.ndarray], runtime: Runtime
) -> None:
    """Describe the checkpoint in `folder`, from the recordings that it was `allowed`.

    Like the checkpoint, the file names no dataset, recording or person.
    """
    checkpoint = Checkpoint(folder)
    config, encoder = checkpoint.config, checkpoint.encoder()
    assert isinstance(encoder, BrainProEncoder)
    n_times = n_samples(encoder.settings.window)
    tiles = [
        Tiles([corpus], usable_segments([corpus], [mask]), n_times)
        for corpus, mask in zip(corpora, allowed, strict=True)
    ]
    datasets = [_dataset(number, each) for number, each in enumerate(tiles, 1)]
    is_random = config["recipe"]["objective"]["random_cue"]
    branches = [
        {"name": name, "share": _share(name, datasets, is_random), **_filters(encoder, name)}
        for name in BRANCHES
    ]
    with CPU.seeded(config["seed"]):
        twin = build_encoder(config["encoder"] | {"branches": ["shared"]})
    content = {
        "template": [
            {"name": name, "position": standard_position(name), "region": region_of(name)}
            for name in TEMPLATE
        ],
        "regions": REGIONS,
        "priors": {process: prior.tolist() for process, prior in PRIORS.items()},
        "random_cue": is_random,
        "datasets": datasets,
        "branches": branches,
        "probes": _probes(encoder, twin, tiles, runtime),
    }
    write_json(folder / BRANCHES_FILE, content)


def _dataset(number: int, tiles: Tiles) -> _Dataset:
    montages = []
    for montage in dict.fromkeys(tiles.montages):
        placement = asdict(place(montage))
        del placement["rows"]
        montages.append({"n_channels": len(montage.ch_names), **placement})
    return {
        "name": f"dataset {number}",
        "process": tiles.corpora[0].task.process,
        "n_windows": len(tiles),
        "montages": montages,
    }


def _share(branch: str, datasets: Sequence[_Dataset], is_random: bool) -> float:
    """Of the pretraining windows, those that are routed to `branch`."""
    if branch == "shared":
        return 1.0
    if is_random:
        return 1 / len(PROCESSES)
    counts = [dataset["n_windows"] for dataset in datasets]
    return float(np.average([d["process"] == branch for d in datasets], weights=counts))


def _filters(encoder: BrainProEncoder, name: BranchName) -> dict[str, object]:
    """The slots that a branch was trained on, and each of its banks as `(n_filters, n_rows)`."""
    slots = encoder.seen[BRANCHES.index(name)].nonzero()[:, 0].tolist()
    banks = encoder.get_submodule(f"branches.{name}.front.banks").named_parameters()
    filters = {path: bank.T.double().round(decimals=4).tolist() for path, bank in banks}
    return {"slots": slots, "filters": filters if slots else {}}


def _probes(
    encoder: BrainProEncoder, twin: Any, tiles: Sequence[Tiles], runtime: Runtime
) -> list[dict[str, object]]:
    samples = {
        number: _sample(each)
        for number, each in enumerate(tiles, 1)
        if len(each) >= _FEWEST_WINDOWS
    }
    if len(samples) < 2:
        return []
    table = pd.concat(
        [windows.table.assign(dataset=f"dataset {n}") for n, windows in samples.items()],
        ignore_index=True,
    )
    trained = np.concatenate([_mean_tokens(encoder, each, runtime) for each in samples.values()])
    features: dict[str, np.ndarray] = dict(
        zip(encoder.usable_branches, trained.swapaxes(0, 1), strict=True)
    )
    features["untrained"] = np.concatenate(
        [_mean_tokens(twin, each, runtime)[:, 0] for each in samples.values()]
    )
    return identity_probes(features, table)


def _sample(tiles: Tiles) -> Windows:
    """Windows spread over a dataset, in folds of people, or else of recordings, or else of time."""
    corpus, segments, n_times = tiles.corpora[0], tiles.segments, tiles.n_times
    ends = ((segments["stop"] - segments["start"]) // n_times).cumsum().to_numpy()
    numbers = spread(np.arange(len(tiles)), _WINDOWS_A_DATASET)
    which = ends.searchsorted(numbers, "right")
    starts = segments["start"].to_numpy()[which] + (numbers - np.r_[0, ends][which]) * n_times
    rows = segments["recording"].to_numpy()[which]
    table = corpus.recordings.iloc[rows].reset_index(drop=True)
    folds, unit = _N_FOLDS * np.arange(len(table)) // len(table), "stretch of time"
    for column in ("recording", "subject"):
        if table[column].notna().all() and table[column].nunique() >= _N_FOLDS:
            folds, unit = pd.factorize(table[column])[0] % _N_FOLDS, column
    table = table[["montage"]].assign(process=corpus.task.process, fold=folds, unit=unit)
    return Windows(table, corpus.montages, n_times, np.column_stack([rows, starts]), corpus.read)


def _mean_tokens(encoder: BrainProEncoder, windows: Windows, runtime: Runtime) -> np.ndarray:
    """`(n_windows, n_branches, width)`."""

    def pooled(signal: Tensor, montage: Montage) -> Tensor:
        return torch.stack(list(encoder.branch_tokens(signal, montage).values()), 1).mean(2)

    return inferred(encoder, pooled, windows, runtime, "Probing")


def identity_probes(
    features: dict[str, np.ndarray], table: pd.DataFrame
) -> list[dict[str, object]]:
    """What linear probes make of each set of `features`, as in the paper's figure 15.

    `table` gives each window's `dataset`, `process` and `fold`, and the `unit` that folds part.
    """
    folds, probes = table["fold"].to_numpy(), []

    def probe(target: str, splits: list[tuple[np.ndarray, np.ndarray]], **about: str) -> None:
        used = np.any(splits, axis=(0, 1))
        labels = np.zeros(len(table), int)
        labels[used], classes = pd.factorize(table[target][used])
        if len(classes) > 1:
            scores = {name: _score(each, labels, folds, splits) for name, each in features.items()}
            units = ["dataset"] if "left_out" in about else table["unit"][used].unique().tolist()
            probes.append(
                {
                    "target": target,
                    **about,
                    "held_out": units,
                    "chance": 1 / len(classes),
                    "scores": scores,
                }
            )

    def by_fold(rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(rows & (folds != fold), rows & (folds == fold)) for fold in range(_N_FOLDS)]

    probe("process", by_fold(np.ones(len(table), bool)))
    for process, family in table.groupby("process", sort=False):
        if family["dataset"].nunique() > 1:
            probe("dataset", by_fold((table["process"] == process).to_numpy()), within=process)
            for dataset in family["dataset"].unique():
                tested = (table["dataset"] == dataset).to_numpy()
                probe("process", [(~tested, tested)], left_out=dataset)
    return probes


def _score(
    features: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
) -> float:
    """Balanced accuracy over the tested rows. The strength is chosen within the training rows."""
    predicted = np.full(len(labels), -1)
    for train, test in splits:
        inner = [np.flatnonzero(train & (folds == fold)) for fold in np.unique(folds[train])]
        fit = fit_ridge(features, labels, np.flatnonzero(train), inner)
        predicted[test] = fit.logits(features, np.flatnonzero(test)).argmax(1)
    truth = labels[predicted >= 0]
    return float(np.average(predicted[predicted >= 0] == truth, weights=balanced_weights(truth)))
