"""EEG-PRIME's encoder: a token for each channel, and an answer to each task it was tuned on."""

import copy
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.vocabulary import TaskInWords
from evenband.data.windows import Montage
from evenband.errors import validated
from evenband.models.channels import restricted
from evenband.models.encoder import Contract, Encoder, TokenLayout
from evenband.models.flattened import TOP_HERTZ
from evenband.models.masked import PretrainedSettings
from evenband.models.pooling import Pooling, View
from evenband.models.prime.inputs import (
    N_INPUTS,
    N_PLACES,
    PIECE,
    network_inputs,
    places,
    referenced,
    separations,
)
from evenband.models.prime.network import Layer, QFormer, perceptron
from evenband.models.prime.plain import CHANNEL_PARTS, PLAIN_PARTS, plain_features
from evenband.models.spectra import pieces_of
from evenband.recordings.recording import SFREQ
from evenband.settings import KeyValues

Condition = Literal["task", "dataset", "subject"]
ANSWERS = View("mean", "answers")
_WITHIN_REGION_METRES = 0.025
_PLACE_GAIN = 8


class PrimeSettings(PretrainedSettings):
    tasks: tuple[TaskInWords, ...] = ()  # from the data, as `channels` is
    width: int = Field(96, gt=0)
    layers: int = Field(1, ge=0)
    heads: int = Field(4, gt=0)
    dropout: float = Field(0.1, ge=0, lt=1)
    former_layers: int = Field(1, ge=0)  # with none, the tokens are averaged
    queries: int = Field(4, gt=0)
    conditions: tuple[Condition, ...] = ("task", "dataset", "subject")
    mirror: bool = True  # whether a left-right task is also asked of the head's mirror image
    text_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    text_width: int = Field(384, gt=0)
    sharpness: float = Field(4.0, gt=0)  # from cosines to logits
    answers_only: bool = False  # leaves out each channel's features, which is faster
    reading: str = ""  # in a zero-shot decoder, how the user's words were taken
    doubt: str = ""  # or why they have no answer

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"`width` {self.width} is not a multiple of `heads` {self.heads}")
        return self


class PrimeEncoder(Encoder):
    """A token holds the network's features of its channel, plain ones, and the window's answers.

    The answers are the logits of all classes of all its tasks, and are the same in every token.
    """

    kind = "prime"
    settings_type = PrimeSettings
    settings: PrimeSettings
    layout = TokenLayout(per_channel=True)
    downstream_keys = frozenset({"answers_only"})
    instructions: Tensor  # (n_tasks, text_width): frozen text embeddings, as the next is
    prototypes: Tensor  # (n_classes of all tasks, text_width)

    def __init__(self, settings: PrimeSettings) -> None:
        super().__init__(settings)
        width, heads, dropout = settings.width, settings.heads, settings.dropout
        self.contract = Contract(scale=None, band=settings.band, window=PIECE / SFREQ)
        self.tokenizer = nn.Linear(N_INPUTS, width)
        self.placer = nn.Linear(N_PLACES, 2 * width)
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.blocks = nn.ModuleList(Layer(width, heads, dropout) for _ in range(settings.layers))
        self.of_task = nn.Linear(settings.text_width, width)
        self.invariant = perceptron(width, width, width)
        self.former = QFormer(width, heads, settings.former_layers, settings.queries, dropout)
        self.to_text = nn.Linear(width, settings.text_width)
        self.starts = [0, *accumulate(len(task.classes) for task in settings.tasks)]
        for name, count in (("instructions", len(settings.tasks)), ("prototypes", self.starts[-1])):
            self.register_buffer(name, F.normalize(torch.randn(count, settings.text_width), dim=1))

    @property
    def parts(self) -> dict[str, slice]:  # type: ignore[override]
        own = {} if self.settings.answers_only else {"network": self.settings.width, **PLAIN_PARTS}
        widths = own | {"answers": self.starts[-1]}
        ends = zip(widths.items(), accumulate(widths.values()), strict=True)
        return {name: slice(end - width, end) for (name, width), end in ends if width}

    def views(self, poolings: Sequence[Pooling]) -> list[View]:
        pooling: Pooling = "mean" if set(poolings) == {"mean"} else "time"
        return [
            View(pooling if part in ("network", *CHANNEL_PARTS) else "mean", part)
            for part in self.parts
        ]

    def up_to(self, grid: Tensor, hertz: float) -> Tensor | None:
        return grid if hertz >= TOP_HERTZ or self.settings.answers_only else None

    def for_task(self, process: str | None, settings: KeyValues) -> Self:
        return self.used_with(**{key: settings[key] for key in self.downstream_keys & {*settings}})

    def used_with(self, **changes: object) -> Self:
        """The same weights under other settings."""
        other = copy.copy(self)
        other.settings = validated(PrimeSettings, dict(self.settings) | changes, "[encoder]")
        return other

    def remarks(self, montage: Montage) -> list[str]:
        return list(filter(None, [self.settings.doubt, self.settings.reading]))

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        pieces = pieces_of(signal, PIECE)
        tokens, answers = (
            part.float().unflatten(0, (len(pieces), -1)).mean(0)
            for part in self._of_pieces(torch.cat(pieces), montage)
        )
        parts = [answers[:, None].expand(-1, signal.shape[1], -1)]
        if not self.settings.answers_only:
            with torch.autocast(signal.device.type, enabled=False):
                parts = [tokens, plain_features(signal, montage), *parts]
        return torch.cat(parts, -1)[:, :, None]

    def tokens(
        self,
        inputs: Tensor,
        placed: Tensor,
        present: Tensor | None = None,
        hidden: Tensor | None = None,
    ) -> Tensor:
        """Position also scales a token, so that a linear layer can subtract one side's power."""
        tokens = self.tokenizer(inputs)
        if hidden is not None:
            tokens = torch.where(hidden[..., None], self.mask_token, tokens)
        scale, shift = self.placer(placed).chunk(2, -1)
        tokens = tokens * (1 + _PLACE_GAIN * scale) + shift
        for block in self.blocks:
            tokens = block(tokens, present)
        return tokens

    def embedding(
        self, tokens: Tensor, present: Tensor | None, tasks: Tensor, of_dataset: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Each window among the words, asked for its task; and its subject-invariant part."""
        weights = torch.ones_like(tokens[..., :1]) if present is None else present[..., None]
        pooled = (tokens * weights).sum(1) / weights.sum(1)
        invariant = self.invariant(pooled)
        terms = {
            "task": 4 * self.of_task(self.instructions[tasks]),
            "dataset": of_dataset,
            "subject": invariant,
        }
        given = [term for name in self.settings.conditions if (term := terms[name]) is not None]
        condition = sum(given, torch.zeros_like(pooled))
        read = pooled * (1 + condition)
        if self.settings.former_layers:
            read = read + self.former(tokens, present, condition)
        # Without the constant, noise lengthens the vector and learning stalls.
        return F.normalize(1 + self.to_text(read).float(), dim=-1), invariant

    def logits(self, embedding: Tensor) -> Tensor:
        with torch.autocast(embedding.device.type, enabled=False):
            return self.settings.sharpness * embedding @ self.prototypes.T

    def rows_for(self, task: TaskInWords, montage: Montage) -> np.ndarray:
        """Which channels lie in the task's region."""
        if task.region is None:
            return np.ones(len(montage.ch_names), bool)
        is_near = separations(montage, task.region).min(1) <= _WITHIN_REGION_METRES
        return is_near | np.isin(montage.ch_names, task.region.ch_names)

    def _of_pieces(self, signal: Tensor, montage: Montage) -> tuple[Tensor, Tensor]:
        """Tasks that see the same band and channels share a pass."""
        tasks, seen = self.settings.tasks, {}
        asked = [(n, False) for n in range(len(tasks))]
        asked += [(n, True) for n, t in enumerate(tasks) if t.mirrored and self.settings.mirror]
        passes: dict[tuple[tuple[float, float] | None, Montage | None], list[tuple[int, bool]]]
        passes = {(None, None): []}
        for number, is_mirrored in asked:
            sight = tasks[number].band, tasks[number].region
            passes.setdefault(sight, []).append((number, is_mirrored))
        answers: list[list[Tensor]] = [[] for _ in tasks]
        for sight, questions in passes.items():
            task = tasks[questions[0][0]] if questions else TaskInWords(classes={})
            sides = sorted({False, *(is_mirrored for _, is_mirrored in questions)})
            tokens = seen[sight] = self._seen(signal, montage, task, sides)
            if not questions:
                continue
            numbers = torch.tensor([number for number, _ in questions], device=signal.device)
            embedding, _ = self.embedding(
                tokens[[int(is_mirrored) for _, is_mirrored in questions]].flatten(0, 1),
                None,
                numbers[:, None].expand(-1, signal.shape[0]).flatten(),
                None,
            )
            found = self.logits(embedding).unflatten(0, (len(questions), -1)).unbind()
            for (number, is_mirrored), logits in zip(questions, found, strict=True):
                own = logits[:, self.starts[number] : self.starts[number + 1]]
                answers[number].append(own[:, tasks[number].mirrored] if is_mirrored else own)
        means = [torch.stack(own).mean(0) for own in answers]
        return seen[None, None][0], torch.cat([signal[:, 0, :0], *means], 1)

    def _seen(
        self, signal: Tensor, montage: Montage, task: TaskInWords, sides: Sequence[bool]
    ) -> Tensor:
        """`(n_sides, n_windows, n_channels, width)`: the tokens of what the task may see."""
        with torch.autocast(signal.device.type, enabled=False):
            if (rows := self.rows_for(task, montage)).any() and not rows.all():
                signal = referenced(signal, montage)[:, np.flatnonzero(rows).tolist()]
                montage = restricted(montage, rows.tolist())
            inputs = network_inputs(signal, montage, task.band)
        placed = torch.from_numpy(np.stack([places(montage, side) for side in sides])).to(inputs)
        placed = placed[:, None].expand(-1, inputs.shape[0], -1, -1)
        tokens = self.tokens(torch.cat([inputs] * len(sides)), placed.flatten(0, 1))
        return tokens.unflatten(0, (len(sides), -1))
