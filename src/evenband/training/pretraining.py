"""Pretraining a recipe on corpora, into a folder that is a checkpoint and can be resumed."""

import math
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from evenband.data.batches import Shuffler
from evenband.data.corpus import Corpus
from evenband.data.provenance import provenance
from evenband.data.tiles import Tiles, usable_segments
from evenband.data.trials import Trials, labelled_segments
from evenband.errors import EvenbandError, require
from evenband.models import checkpoint
from evenband.models.channels import union
from evenband.models.checkpoint import CARD, CONFIG, SNAPSHOTS, WEIGHTS, Checkpoint, saved_step
from evenband.models.prime.inputs import PIECE
from evenband.models.spectra import n_samples
from evenband.objectives.objective import Batch
from evenband.progress import progress, say, say_once
from evenband.recordings.recording import SFREQ
from evenband.settings import KeyValues
from evenband.storage import write_json, write_text
from evenband.text import listed
from evenband.training.card import model_card
from evenband.training.failures import (
    StopRequest,
    check_memory,
    explaining_failures,
    explaining_full_disk,
    obey,
)
from evenband.training.loading import PretrainingBatch, prefetched, read_parts
from evenband.training.loop import Losses, NonFiniteLoss, as_numbers, make_optimizer, summed, train
from evenband.training.metrics import EVENTS, METRICS, metrics_log
from evenband.training.processes import MicroBatch
from evenband.training.recipes import Recipe
from evenband.training.resume import STATE, restore_state, save_state, save_together
from evenband.training.runtime import Runtime
from evenband.training.scaling import shard, tune
from evenband.version import versions

EXAMPLE = "example.json"
FILES = (CONFIG, WEIGHTS, CARD, STATE, METRICS, EXAMPLE, EVENTS)
SNAPSHOT_FILES = (f"{SNAPSHOTS}/*/{CONFIG}", f"{SNAPSHOTS}/*/{WEIGHTS}")

_HELD_OUT_SHARE = 0.05
_MAX_HELD_OUT_BATCHES = 4
_MAX_STATISTICS_WINDOWS = 4096
_STATISTICS_BATCH = 16
_SECONDS_BETWEEN_SAVES = 120
_MAX_SHARE_OF_TIME_SAVING = 0.03


def fitted_window(recipe: Recipe, corpora: Sequence[Corpus]) -> Recipe:
    """The recipe with a window of whole patches, which the encoder and epoched files can hold."""
    if recipe.objective_class.uses_labels:  # each task has its own
        return recipe.model_copy(update={"window": PIECE / SFREQ})
    segments = pd.concat([corpus.clean_segments() for corpus in corpora])
    lengths = (segments["stop"] - segments["start"]).to_numpy()
    patch = n_samples(recipe.patch)
    n_times = max(patch, n_samples(recipe.window) // patch * patch)
    if most := getattr(recipe.encoder_settings, "most_patches", None):
        n_times = min(n_times, most * patch)
    while n_times > patch and lengths[lengths >= n_times].sum() < lengths.sum() / 2:
        n_times -= patch
    if n_times != n_samples(recipe.window):
        say_once(f"{recipe.name}: using windows of {n_times / SFREQ:g} s, whole patches that fit.")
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
        n_times, uses_labels = n_samples(recipe.window), recipe.objective_class.uses_labels
        segments, tasks = (
            labelled_segments(corpora, allowed, n_times)
            if uses_labels
            else (usable_segments(corpora, allowed), ())
        )
        tiles = (Trials if uses_labels else Tiles)(corpora, segments, n_times)
        if not len(tiles):
            raise EvenbandError(
                f"{listed(corpus.name for corpus in corpora)}: no clean stretch of signal lasts "
                f"{recipe.window:g} s. Check `reject`; or, for short epochs, give a --config file "
                "with encoder.patch = 0.5 or less."
            )
        self.schedule = schedule = recipe.training
        if schedule.tensorboard:
            require("tensorboard", "tensorboard")
        n_held_out = int(_HELD_OUT_SHARE * len(tiles)) or int(len(tiles) > 1)
        self.tiles, self.held_out = tiles.hold_out(
            min(n_held_out, _MAX_HELD_OUT_BATCHES * self._shuffler(tiles).batch_size)
        )
        self.shuffler = self._shuffler(self.tiles)
        self.n_steps = schedule.steps or self.shuffler.steps_in(schedule.epochs)
        lows, highs = zip(*(corpus.task.band for corpus in corpora), strict=True)
        self.band = (min(lows), max(highs))
        encoder = recipe.build_encoder(union(tiles.montages), seed, self.band, tasks)
        self.objective = recipe.build_objective(encoder, seed)
        check_memory(sum(p.numel() for p in self.objective.parameters()), runtime, schedule.shard)
        with explaining_failures(schedule.accumulate, runtime):
            if schedule.shard:  # block by block, so that the device never holds the whole model
                tune(self.objective, schedule, self.n_steps, runtime)
                shard(self.objective, runtime)
            self.objective.to(runtime.device)
        self.optimizer = make_optimizer(self.objective, schedule)

    def run(self, folder: Path, title: str, save_every: int | None = None) -> Checkpoint:
        """Train, or go on from what `folder` holds. `save_every` keeps those steps' weights."""
        processes = self.runtime.processes
        if processes.lead(saved_step, folder / WEIGHTS) == self.n_steps:
            return Checkpoint(folder)
        if start := processes.lead(saved_step, folder / STATE):
            restore_state(folder, self.objective, self.optimizer)
            say(f"{title}: resuming after step {start} of {self.n_steps}.")
        else:
            self.measure_statistics()
        with (
            explaining_full_disk(folder),
            explaining_failures(self.schedule.accumulate, self.runtime),
            StopRequest() as stop,
        ):
            processes.lead(self._describe, folder)
            step = self._train(folder, title, start, save_every, stop)
            if step == self.n_steps:
                processes.lead(write_json, folder / EXAMPLE, self._example())
            self._save(folder, step)
        if signal := processes.max(stop.signal)[0]:
            say(f"{title}: saved after step {step} of {self.n_steps}.")
            obey(signal)
        return Checkpoint(folder)

    def measure_statistics(self) -> None:
        n_windows = min(len(self.tiles), _MAX_STATISTICS_WINDOWS)
        sample = np.random.default_rng(0).choice(len(self.tiles), n_windows, replace=False)
        self.objective.setup(self._batches(self.tiles, np.sort(sample)))

    def steps(self, start: int = 0) -> Generator[dict[str, float], None, None]:
        steps, schedule, runtime = range(start, self.n_steps), self.schedule, self.runtime

        def read(order: tuple[int, np.ndarray]) -> list[MicroBatch[PretrainingBatch]]:
            step, numbers = order
            entropy, done = (self.seed, step, 1), step / self.n_steps
            return read_parts(self.tiles, numbers, entropy, done, schedule.accumulate, runtime)

        n_taken = start
        with prefetched(read, ((step, self.shuffler(step)) for step in steps), runtime) as ready:
            how = (self.optimizer, schedule, steps, runtime, self.seed)
            try:
                for record in train(self.objective, self._losses, *how, lambda _: next(ready)):
                    n_taken += 1
                    yield record
            except NonFiniteLoss as error:
                names = ", ".join(self.tiles.recordings(self.shuffler(n_taken)))
                raise NonFiniteLoss(
                    f"{error} Or look at the batch's recordings: {names}."
                ) from None

    def _train(
        self, folder: Path, title: str, start: int, save_every: int | None, stop: StopRequest
    ) -> int:
        """Log and save until the last step or a signal. Returns the number of steps taken."""
        processes, step = self.runtime.processes, start
        next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
        with ExitStack() as stack:
            if processes.is_leader:
                log = stack.enter_context(metrics_log(folder, start, self.schedule.tensorboard))
            advance = stack.enter_context(progress(title, self.n_steps, start))
            for record in stack.enter_context(closing(self.steps(start))):
                step = int(record["step"])
                if step in (1, self.n_steps) or step % max(10, self.n_steps // 20) == 0:
                    record |= self._held_out_losses()
                if processes.is_leader:
                    log(record)
                advance(f"loss {record['loss']:.3f}")
                is_kept = save_every is not None and step % save_every == 0
                if is_kept:
                    kept = folder / SNAPSHOTS / str(step)
                    processes.lead(write_json, kept / CONFIG, self._config())
                    save_together(kept / WEIGHTS, self.objective.state_dict(), step, processes)
                is_stopped, is_due = processes.max(stop.signal, time.monotonic() > next_save)
                if is_stopped:
                    break
                if (is_kept or is_due) and step < self.n_steps:
                    started = time.monotonic()
                    self._save(folder, step)
                    pause = (time.monotonic() - started) / _MAX_SHARE_OF_TIME_SAVING
                    next_save = time.monotonic() + max(_SECONDS_BETWEEN_SAVES, pause)
        return step

    def _shuffler(self, tiles: Tiles) -> Shuffler:
        budget = self.schedule.batch_tokens
        if budget is None:
            return Shuffler(len(tiles), self.schedule.batch_size, self.seed)
        sizes = tiles.n_channels() * (tiles.n_times // n_samples(self.recipe.patch))
        if budget < sizes.max():
            raise EvenbandError(
                f"`batch_tokens` is {budget}, but one window has up to {sizes.max()} tokens. "
                "Raise it, or use a shorter --window."
            )
        return Shuffler(len(tiles), budget, self.seed, sizes)

    def _losses(self, batch: PretrainingBatch) -> Losses:
        return batch.losses(self.objective, self.runtime)

    def _batches(self, tiles: Tiles, numbers: np.ndarray) -> Iterator[Batch]:
        for first in range(0, len(numbers), _STATISTICS_BATCH):
            yield self.runtime.batch(tiles.batch(numbers[first : first + _STATISTICS_BATCH]))

    @torch.no_grad()
    def _held_out_losses(self) -> dict[str, float]:
        """Without dropout, with the same masks each time, in parts no larger than training's."""
        tiles, runtime = self.held_out, self.runtime
        if not len(tiles):
            return {}
        self.objective.eval()
        n_parts = self.schedule.accumulate * math.ceil(len(tiles) / self.shuffler.batch_size)
        parts = read_parts(tiles, np.arange(len(tiles)), (0,), 1.0, n_parts, runtime)
        with runtime.seeded(0), runtime.autocast():
            shares = [MicroBatch(self._losses(batch), counts) for batch, counts in parts]
        return {f"held_out/{key}": x for key, x in as_numbers(summed(shares, runtime)).items()}

    @torch.no_grad()
    def _example(self) -> KeyValues | None:
        self.objective.eval()
        tiles = self.held_out if len(self.held_out) else self.tiles
        with self.runtime.seeded(0):
            return self.objective.example(next(self._batches(tiles, np.arange(1))))

    def _save(self, folder: Path, step: int) -> None:
        processes = self.runtime.processes
        save_state(folder, self.objective, self.optimizer, step, processes)
        save_together(folder / WEIGHTS, self.objective.state_dict(), step, processes)

    def _describe(self, folder: Path) -> None:
        config = self._config()
        write_json(folder / CONFIG, config)
        write_text(folder / CARD, model_card(config))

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
            "processes": self.runtime.processes.size,
            "versions": versions(),
            "contract": encoder.contract.model_dump(mode="json"),
            "encoder": encoder.description(),
            "data": {
                "hours": self.tiles.hours,
                "band": self.band,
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
