"""EEG-PRIME's two stages: masked pretraining, then tuning against the words of each class."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.batches import SubBatch
from evenband.errors import EvenbandError
from evenband.models.kernels import moved
from evenband.models.prime.encoder import PrimeEncoder
from evenband.models.prime.inputs import N_INPUTS, network_inputs, places
from evenband.models.prime.network import perceptron
from evenband.models.text import embedded_texts
from evenband.objectives.objective import Batch, Objective
from evenband.objectives.views import Recorded, cut_off, rerecorded
from evenband.settings import Settings

_FEWEST_TO_MASK = 6
_N_IDENTITIES = 512  # with more people than this, some share a place in the adversary's output


class PrimeObjectiveSettings(Settings):
    first_stage: float = Field(0.1, ge=0, le=1)  # the share of the steps that use no labels
    mask: float = Field(0.3, ge=0, lt=1)  # the share of channels that it hides
    cutoff: float = Field(0.3, ge=0, le=1)  # how often frequencies are cut off
    other_caps: bool = True  # fewer and bipolar channels, and shorter windows
    noise: float = Field(0.15, ge=0)  # added to the inputs
    adversary: float = Field(0.05, ge=0)  # the weight of the reversed gradient
    words: bool = True  # without, the prototypes are random directions


class _Shown(NamedTuple):
    inputs: Tensor
    placed: Tensor
    labels: Tensor
    people: Tensor
    tasks: Tensor


class Prime(Objective):
    kind = "prime"
    settings_type = PrimeObjectiveSettings
    encoder: PrimeEncoder
    settings: PrimeObjectiveSettings
    uses_labels = True
    task_of_class: Tensor

    def __init__(self, encoder: PrimeEncoder, settings: PrimeObjectiveSettings) -> None:
        super().__init__(encoder, settings)
        width, sizes = encoder.settings.width, torch.tensor(encoder.starts).diff()
        self.decoder = nn.Linear(width, N_INPUTS)
        self.datasets = nn.Parameter(torch.zeros(len(sizes), width))
        self.adversary = perceptron(width, width, _N_IDENTITIES)
        owners = torch.arange(len(sizes)).repeat_interleave(sizes)
        self.register_buffer("task_of_class", owners, persistent=False)

    @torch.no_grad()
    def setup(self, train: Iterable[Batch]) -> None:
        """A class's prototype is the mean of its wordings, less what its task's classes share."""
        if not self.settings.words:
            return
        encoder, prototypes, instructions = self.encoder, [], []
        for task in encoder.settings.tasks:
            means = torch.stack([self._mean(task.wordings(name)) for name in task.classes])
            prototypes.append(F.normalize(means - means.mean(0), dim=1))
            instructions.append(self._mean(task.instruction) if task.instruction else means.mean(0))
        encoder.prototypes.copy_(torch.cat(prototypes))
        encoder.instructions.copy_(F.normalize(torch.stack(instructions), dim=1))

    def loss(self, batch: Batch, progress: float, whole: Batch | None = None) -> dict[str, Tensor]:
        encoder, settings = self.encoder, self.settings
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        groups = [self._shown(group, rng) for group in batch]
        (inputs, placed, labels, people, tasks), present = _padded(groups)
        is_maskable = present.sum(1, keepdim=True) >= _FEWEST_TO_MASK
        is_tuning = progress >= settings.first_stage
        hidden = is_maskable & (torch.rand_like(inputs[..., 0]) < settings.mask * (not is_tuning))
        noisy = inputs + settings.noise * self.training * torch.randn_like(inputs)
        tokens = encoder.tokens(noisy, placed, present, hidden)
        errors = (self.decoder(tokens).float() - inputs).square().mean(-1)
        losses = {"reconstruction": ((errors * present).sum(1) / present.sum(1)).mean()}

        # A dataset's own embedding is often dropped, so that a new one needs none.
        is_known = self.training & (torch.rand_like(inputs[:, 0, :1]) < 0.5)
        embedding, invariant = encoder.embedding(
            tokens, present, tasks, self.datasets[tasks] * is_known
        )
        is_foreign = self.task_of_class != tasks[:, None]
        logits = encoder.logits(embedding).masked_fill(is_foreign, -torch.inf)
        losses["classes"] = F.cross_entropy(logits, labels)
        reversed_ = invariant.detach() - settings.adversary * (invariant - invariant.detach())
        losses["subjects"] = F.cross_entropy(self.adversary(reversed_), people % _N_IDENTITIES)
        tuning = losses["classes"] + 0.1 * losses["subjects"]
        total = tuning if is_tuning else losses["reconstruction"]
        share = len(labels) / sum(len(group.signal) for group in whole or batch)
        return {name: share * loss for name, loss in {"loss": total, **losses}.items()}

    def _shown(self, group: SubBatch[Tensor], rng: np.random.Generator) -> _Shown:
        assert group.labels is not None
        assert group.people is not None
        encoder, settings, labels = self.encoder, self.settings, group.labels
        task, recorded = (
            encoder.settings.tasks[group.dataset],
            Recorded(group.signal, group.montage),
        )
        with torch.autocast(labels.device.type, enabled=False):
            if self.training and settings.other_caps:
                recorded = rerecorded(*recorded, rng)
            if self.training and rng.random() < settings.cutoff:
                recorded = cut_off(recorded, task.band, rng)
            inputs = network_inputs(*recorded, task.band)
        sides = np.zeros(len(labels), int)
        if self.training and task.mirrored and encoder.settings.mirror:
            sides = rng.integers(2, size=len(labels))
            images = np.array([np.arange(len(task.classes)), task.mirrored])[sides]
            labels = moved(torch.from_numpy(images), labels.device).gather(1, labels[:, None])[:, 0]
        placed = np.stack([places(recorded.montage, side) for side in (False, True)])[sides]
        return _Shown(
            inputs,
            moved(torch.from_numpy(placed), labels.device),
            labels + encoder.starts[group.dataset],
            group.people,
            torch.full_like(labels, group.dataset),
        )

    def _mean(self, texts: Sequence[str]) -> Tensor:
        settings = self.encoder.settings
        vectors = embedded_texts(texts, settings.text_model)
        if vectors.shape[1] != settings.text_width:
            raise EvenbandError(
                f"{settings.text_model} gives vectors of {vectors.shape[1]} numbers. Set "
                f"`text_width = {vectors.shape[1]}` under [encoder]."
            )
        return vectors.mean(0)


def _padded(groups: Sequence[_Shown]) -> tuple[_Shown, Tensor]:
    """All groups as one, so that the network runs once; and which channels are real."""
    size = max(group.inputs.shape[1] for group in groups)

    def joined(parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(
            [F.pad(x, (0, 0, 0, size - x.shape[1])) if x.ndim == 3 else x for x in parts]
        )

    present = joined([torch.ones_like(group.inputs[..., :1]) for group in groups])[..., 0] > 0
    return _Shown(*map(joined, zip(*groups, strict=True))), present
