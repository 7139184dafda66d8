"""Training by gradient on labels: fine-tuning, and the probes of FAME's appendices E and G."""

import copy
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.batches import Shuffler
from evenband.data.target import holds_numbers
from evenband.data.windows import Windows
from evenband.decoding.decoder import Decoder
from evenband.decoding.embedder import Block, Embedder
from evenband.decoding.features import Features
from evenband.decoding.heads import Readout, ReadoutSettings
from evenband.decoding.learners.learner import Fitted, InnerSplits, Learner, Mode
from evenband.decoding.temperature import balanced_weights, fit_temperature
from evenband.errors import validated
from evenband.models.encoder import Encoder
from evenband.models.lora import Lora, check_adaptable, low_rank
from evenband.models.pooling import Pooling, View
from evenband.models.spectra import n_samples
from evenband.progress import progress
from evenband.settings import KeyValues
from evenband.training.loop import make_optimizer, train
from evenband.training.processes import MicroBatch
from evenband.training.runtime import Runtime
from evenband.training.schedule import Schedule

_HIDDEN_WIDTH = 200
_LORA = {"learning_rate": 1e-3}  # an update that starts at zero needs larger steps


class Supervision(Schedule):
    """The defaults are those of fine-tuning."""

    epochs: float = Field(15, gt=0)
    batch_size: int = Field(32, gt=0)
    learning_rate: float = Field(3e-4, gt=0)
    pooling: Pooling = "flatten"
    layer_norm: bool = True
    dropout: float = Field(0.1, ge=0, lt=1)
    balance: bool = True  # weigh the classes equally
    label_smoothing: float = Field(0.0, ge=0, lt=1)  # not for one logit
    hidden_factor: float = Field(0, ge=0)  # hidden layers of 200 times this, and 200; 0 for none
    one_logit: bool = False  # where there are two classes
    piece: float | None = Field(None, ge=0.1)  # seconds; a longer window is scored in pieces
    select: Literal["balanced_accuracy", "kappa_or_auroc"] = "balanced_accuracy"
    lora: Lora = Lora()

    def readout(self, n_features: int, n_classes: int) -> Readout:
        first = math.ceil(self.hidden_factor * _HIDDEN_WIDTH)
        return Readout(
            ReadoutSettings(
                n_features=n_features,
                n_classes=n_classes,
                hidden=(first, _HIDDEN_WIDTH) if first else (),
                one_logit=self.one_logit and n_classes == 2,
                layer_norm=self.layer_norm,
                dropout=self.dropout,
            )
        )

    def error(self, scores: np.ndarray, truth: np.ndarray) -> float:
        """One less the score by which the epoch is chosen; of a number, its squared error."""
        from sklearn.metrics import cohen_kappa_score, roc_auc_score

        if holds_numbers(truth):
            return float(np.mean((scores[:, 0] - truth) ** 2))
        predicted = scores.argmax(1)
        # Neither kappa nor AUROC is defined on one class.
        if self.select == "balanced_accuracy" or len(set(truth)) < 2:
            return float(np.average(predicted != truth, weights=balanced_weights(truth)))
        if scores.shape[1] == 2:
            return 1 - float(roc_auc_score(truth, scores[:, 1] - scores[:, 0]))
        return 1 - float(cohen_kappa_score(truth, predicted))


_APPENDIX_G = Supervision(
    epochs=10,
    batch_size=64,
    learning_rate=1e-3,
    warmup=0,
    betas=(0.9, 0.999),
    weight_decay=1e-3,
    clip=0,
    balance=False,
)
PAPER_PROBES = {
    "paper-50m": _APPENDIX_G.model_copy(update={"layer_norm": False, "dropout": 0.0}),
    "paper-1b": _APPENDIX_G,
}


@dataclass(frozen=True)
class GradientProbe(Learner):
    """A readout trained on frozen features."""

    encoder: Encoder
    settings: Supervision

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        view, runtime = View(self.settings.pooling), features.runtime.alone()
        values = features.of(self.encoder, [view])[view]
        with runtime.seeded(features.seed):
            readout = self.settings.readout(values.shape[1], train.target.n_outputs).to(
                runtime.device
            )

        def logits(rows: np.ndarray) -> Tensor:
            return readout(runtime.tensor(values[rows]))

        decoder, how = features.decoder(self.encoder, view, [readout]), (runtime, features.seed)
        return _best_epoch(decoder, readout, logits, train, splits.single(), self.settings, *how)


@dataclass(frozen=True)
class FineTuning(Learner):
    """A copy of the encoder, trained together with a new readout. `changes` is `[finetune]`."""

    encoder: Encoder
    changes: KeyValues
    mode: Mode = "finetune"

    def __post_init__(self) -> None:
        if self.mode == "lora":
            check_adaptable(self.encoder)

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        runtime, seed = features.runtime, features.seed
        with runtime.seeded(seed):
            encoder = self.encoder.fit(train[splits.train])
        usual = {**encoder.finetuning, **(_LORA if self.mode == "lora" else {})}
        settings = validated(Supervision, {**usual, **self.changes}, "[finetune]")
        with runtime.seeded(seed, 0, 2):
            encoder = encoder.for_finetuning()
        view, piece = View(settings.pooling), n_samples(settings.piece) if settings.piece else None
        first = replace(train[np.arange(1)], n_times=min(train.n_times, piece or train.n_times))
        width = (
            Embedder([encoder], [Block(0, view)], features.spec).features(first, runtime).shape[1]
        )
        with runtime.seeded(seed):
            readout = settings.readout(width, train.target.n_outputs)
        if not readout.hidden:
            # A random readout would push noise into the pretrained weights in the first steps.
            nn.init.zeros_(readout.linear.weight)
        decoder = features.decoder(encoder, view, [readout], piece)
        if self.mode != "lora":
            return train_whole(decoder, train, splits, settings, runtime, seed)
        with ExitStack() as adapters:
            with runtime.seeded(seed, 0, 3):
                adapters.enter_context(low_rank(encoder, settings.lora, self.encoder))
            return train_whole(decoder, train, splits, settings, runtime, seed)._replace(
                mode="lora"
            )


def losses(logits: Tensor, truth: Tensor, smoothing: float = 0.0) -> Tensor:
    """Each window's cross-entropy; for a number, its squared error."""
    if truth.is_floating_point():
        return (logits[:, 0] - truth).square()
    return F.cross_entropy(logits, truth, reduction="none", label_smoothing=smoothing)


def train_whole(
    decoder: Decoder,
    windows: Windows,
    splits: InnerSplits,
    settings: Supervision,
    runtime: Runtime,
    seed: int,
) -> Fitted:
    decoder.to(runtime.device)
    montages = windows.table["montage"].to_numpy()

    def logits(rows: np.ndarray) -> Tensor:
        parts = []
        for montage in np.unique(montages[rows]):
            signal = runtime.tensor(windows.read(rows[montages[rows] == montage]))
            parts.append(decoder.logits(signal, windows.montages[montage]))
        order = np.argsort(np.argsort(montages[rows], kind="stable"))
        return torch.cat(parts)[runtime.tensor(order)]

    how = (settings, runtime, seed)
    fitted = _best_epoch(decoder, decoder, logits, windows, splits.single(), *how)
    return fitted._replace(mode="finetune")


def _best_epoch(
    decoder: Decoder,
    module: nn.Module,
    logits: Callable[[np.ndarray], Tensor],
    windows: Windows,
    splits: InnerSplits,
    settings: Supervision,
    runtime: Runtime,
    seed: int,
) -> Fitted:
    """Train `module`, a part of `decoder`; leave it at its best epoch, and fit the temperature."""
    labels, train_rows, validation = windows.labels, splits.train, splits.order
    truths = labels.astype(np.float32) if holds_numbers(labels) else labels
    weights = np.ones(len(labels), np.float32)
    if settings.balance:
        weights[train_rows] = balanced_weights(labels[train_rows])
    shuffler = Shuffler(len(train_rows), settings.batch_size, seed)
    steps, epoch = range(settings.steps or shuffler.steps_in(settings.epochs)), shuffler.steps_in(1)
    smoothing = (
        0.0 if settings.one_logit and len(windows.classes) == 2 else settings.label_smoothing
    )

    def parts_at(step: int) -> list[MicroBatch[np.ndarray]]:
        rows = train_rows[shuffler(step)]
        return runtime.processes.divide(rows, np.ones(len(rows)), settings.accumulate)

    def losses_of(rows: np.ndarray) -> dict[str, Tensor]:
        truth = runtime.tensor(truths[rows])
        each = losses(logits(rows), truth, smoothing)
        return {"loss": (each * runtime.tensor(weights[rows])).sum() / shuffler.batch_size}

    @torch.no_grad()
    def validate() -> tuple[tuple[float, float, float], np.ndarray]:
        module.eval()
        parts = np.array_split(validation, math.ceil(len(validation) / settings.batch_size))
        with runtime.autocast():
            scores = torch.cat([logits(rows) for rows in parts]).cpu().numpy()
        sharpness, loss = fit_temperature(scores, labels[validation])
        error = settings.error(scores, labels[validation])
        return (error, loss, sharpness), sharpness * scores  # the loss settles ties

    best, best_step, best_state, held_out = (math.inf, math.inf, 1.0), 0, {}, np.empty(0)
    optimizer = make_optimizer(module, settings)
    with progress("Training on labels", len(steps)) as advance:
        for record in train(module, losses_of, optimizer, settings, steps, runtime, seed, parts_at):
            step = int(record["step"])
            if (step % epoch == 0 or step == len(steps)) and (result := validate())[0] < best:
                (best, held_out), best_step = result, step
                best_state = copy.deepcopy(module.state_dict())
            advance(f"loss {record['loss']:.3f}")
    module.eval().load_state_dict(best_state)
    decoder.heads[0].sharpness.fill_(best[2])
    chosen = {"epoch": round(best_step / epoch, 1)}
    return Fitted(decoder, splits, held_out, chosen, best[0], schedule=settings)
