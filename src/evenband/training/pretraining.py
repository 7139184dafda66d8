"""Pretraining a recipe on corpora, into a folder that is a checkpoint and can be resumed."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from evenband.data.batches import Shuffler
from evenband.data.corpus import Corpus
from evenband.data.names import listed
from evenband.data.provenance import provenance
from evenband.data.tiles import Tiles, usable_spans
from evenband.errors import EvenbandError
from evenband.models import checkpoint
from evenband.models.channels import union
from evenband.models.checkpoint import CARD, CONFIG, SNAPSHOTS, WEIGHTS, Checkpoint
from evenband.models.registry import describe
from evenband.models.spectra import n_samples
from evenband.objectives.objective import Batch
from evenband.progress import progress, say
from evenband.recordings.recording import SFREQ
from evenband.storage import atomic, write_json, write_text
from evenband.training.card import model_card
from evenband.training.loop import NonFiniteLoss, make_optimizer, train
from evenband.training.recipes import Recipe
from evenband.training.resume import STATE, restore_state, save_state
from evenband.training.runtime import Runtime
from evenband.version import versions

METRICS = "metrics.jsonl"
EXAMPLE = "example.json"
FILES = (CONFIG, WEIGHTS, CARD, STATE, METRICS, EXAMPLE)
SNAPSHOT_FILES = (f"{SNAPSHOTS}/*/{CONFIG}", f"{SNAPSHOTS}/*/{WEIGHTS}")

_HELD_OUT_SHARE = 0.05
_MAX_HELD_OUT_BATCHES = 4
_MAX_STATISTICS_WINDOWS = 4096
_SECONDS_BETWEEN_SAVES = 120


def fitted_window(recipe: Recipe, corpora: Sequence[Corpus]) -> Recipe:
    """The recipe with a window of whole patches, and short enough for epoched files to fill it."""
    spans = pd.concat([corpus.clean_spans() for corpus in corpora])
    lengths = (spans["stop"] - spans["start"]).to_numpy()
    patch = n_samples(recipe.patch)
    n_times = max(patch, n_samples(recipe.window) // patch * patch)
    while n_times > patch and lengths[lengths >= n_times].sum() < lengths.sum() / 2:
        n_times -= patch
    if n_times != n_samples(recipe.window):
        say(f"{recipe.name}: pretraining on windows of {n_times / SFREQ:g} s, to fit the data.")
    return recipe.model_copy(update={"window": n_times / SFREQ})


class Pretraining:
    """`allowed` says, for each corpus, which of its recordings may be trained on."""

    def __init__(
        self,
        recipe: Recipe,
        corpora: Sequence[Corpus],
        allowed: Sequence[np.ndarray],
        runtime: Runtime,
        seed: int,
    ) -> None:
        self.recipe, self.runtime, self.seed = recipe, runtime, seed
        self.corpora, self.allowed = corpora, allowed
        tiles = Tiles(corpora, usable_spans(corpora, allowed), n_samples(recipe.window))
        if not len(tiles):
            raise EvenbandError(
                f"{listed(corpus.name for corpus in corpora)}: no clean stretch of signal lasts "
                f"{recipe.window:g} s. Use a shorter --window and `patch`, or check `reject`."
            )
        schedule = recipe.training
        n_held_out = int(_HELD_OUT_SHARE * len(tiles)) or int(len(tiles) > 1)
        self.tiles, self.held_out = tiles.hold_out(
            min(n_held_out, _MAX_HELD_OUT_BATCHES * schedule.batch_size)
        )
        self.shuffler = Shuffler(len(self.tiles), schedule.batch_size, seed)
        self.n_steps = schedule.steps or self.shuffler.steps_in(schedule.epochs)
        lows, highs = zip(*(corpus.task.band for corpus in corpora), strict=True)
        encoder = recipe.build_encoder(union(tiles.montages), seed, (min(lows), max(highs)))
        self.objective = recipe.build_objective(encoder, seed).to(runtime.device)
        self.optimizer = make_optimizer(self.objective, schedule)

    def run(self, folder: Path, title: str, save_every: int | None = None) -> Checkpoint:
        """Train, or go on from what `folder` holds. `save_every` keeps those steps' weights."""
        if checkpoint.saved_step(folder / WEIGHTS) == self.n_steps:
            return Checkpoint(folder)
        start = restore_state(folder, self.objective, self.optimizer)
        if start:
            say(f"{title}: resuming after step {start} of {self.n_steps}.")
        else:
            self.measure_statistics()
        config = self._config()
        write_json(folder / CONFIG, config)
        write_text(folder / CARD, model_card(config))
        _keep_lines(folder / METRICS, start)

        last_save = time.monotonic()
        with (
            (folder / METRICS).open("a", buffering=1, encoding="utf-8") as metrics,
            progress(title, self.n_steps, start) as advance,
        ):
            for record in self.steps(start):
                step = int(record["step"])
                if step in (1, self.n_steps) or step % max(10, self.n_steps // 20) == 0:
                    record |= self._held_out_losses()
                known = {
                    key: value if math.isfinite(value) else None for key, value in record.items()
                }
                metrics.write(json.dumps(known) + "\n")
                advance(f"loss {record['loss']:.3f}")
                is_kept = save_every is not None and step % save_every == 0
                if is_kept:
                    write_json(folder / SNAPSHOTS / str(step) / CONFIG, config)
                    self._save_weights(folder / SNAPSHOTS / str(step), step)
                is_due = time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES
                if (is_kept or is_due) and step < self.n_steps:
                    self._save(folder, step)
                    last_save = time.monotonic()
        write_json(folder / EXAMPLE, self._example())
        self._save(folder, self.n_steps)
        return Checkpoint(folder)

    def measure_statistics(self) -> None:
        n_windows = min(len(self.tiles), _MAX_STATISTICS_WINDOWS)
        sample = np.random.default_rng(0).choice(len(self.tiles), n_windows, replace=False)
        self.objective.setup(self._batches(self.tiles, np.sort(sample)))

    def steps(self, start: int = 0) -> Iterator[dict[str, float]]:
        drawn = np.empty(0, int)

        def losses_at(step: int) -> dict[str, Tensor]:
            nonlocal drawn
            drawn = self.shuffler(step)
            batch = self.runtime.batch(self.tiles.batch(drawn))
            return self.objective.loss(batch, step / self.n_steps)

        steps, schedule = range(start, self.n_steps), self.recipe.training
        try:
            yield from train(
                self.objective, losses_at, self.optimizer, schedule, steps, self.runtime, self.seed
            )
        except NonFiniteLoss as error:
            names = listed(self.tiles.recordings(drawn))
            raise NonFiniteLoss(f"{error} Or look at the batch's recordings: {names}.") from None

    def _batches(self, tiles: Tiles, numbers: np.ndarray) -> Iterator[Batch]:
        size = self.shuffler.batch_size
        for first in range(0, len(numbers), size):
            yield self.runtime.batch(tiles.batch(numbers[first : first + size]))

    @torch.no_grad()
    def _held_out_losses(self) -> dict[str, float]:
        """Without dropout, and with the same masks each time."""
        self.objective.eval()
        rows = []
        with self.runtime.seeded(0), self.runtime.autocast():
            for batch in self._batches(self.held_out, np.arange(len(self.held_out))):
                losses = {key: float(loss) for key, loss in self.objective.loss(batch, 1.0).items()}
                rows += [losses] * sum(len(group.signal) for group in batch)
        return {f"held_out/{key}": mean for key, mean in pd.DataFrame(rows).mean().items()}

    @torch.no_grad()
    def _example(self) -> dict[str, Any] | None:
        self.objective.eval()
        tiles = self.held_out if len(self.held_out) else self.tiles
        with self.runtime.seeded(0):
            return self.objective.example(next(self._batches(tiles, np.arange(1))))

    def _save(self, folder: Path, step: int) -> None:
        save_state(folder, self.objective, self.optimizer, step)
        self._save_weights(folder, step)

    def _save_weights(self, folder: Path, step: int) -> None:
        checkpoint.save_tensors(folder / WEIGHTS, self.objective.state_dict(), step)

    def _config(self) -> dict[str, Any]:
        encoder, objective = self.objective.encoder, self.objective
        recipe = self.recipe.model_dump(mode="json")
        recipe["objective"] |= objective.settings.model_dump(mode="json")
        return {
            "kind": "checkpoint",
            "format_version": checkpoint.FORMAT_VERSION,
            "recipe": recipe,
            "seed": self.seed,
            "steps": self.n_steps,
            "parameters": sum(parameter.numel() for parameter in encoder.parameters()),
            "device": self.runtime.device.type,
            "precision": self.runtime.precision,
            "versions": versions(),
            "contract": encoder.contract.model_dump(mode="json"),
            "encoder": describe(encoder),
            "data": {
                "hours": len(self.tiles) * self.recipe.window / 3600,
                "n_recordings": int(sum(mask.sum() for mask in self.allowed)),
                "n_windows": len(self.tiles),
                "n_held_out_windows": len(self.held_out),
                "batch_size": self.shuffler.batch_size,
                "references": [corpus.task.reference for corpus in self.corpora],
            },
            "trained_on": [
                provenance(*pair) for pair in zip(self.corpora, self.allowed, strict=True)
            ],
        }


def _keep_lines(path: Path, n_lines: int) -> None:
    """Drop the steps that were logged after the last save; they are about to be taken again."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    with atomic(path) as temporary:
        temporary.write_bytes(b"".join(lines[:n_lines]))
