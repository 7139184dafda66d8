"""One person's windows as a decoder sees them, and the decoders that can be made of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch

from evenband.data.clusters import blocks_of, class_sums
from evenband.data.windows import Windows
from evenband.decoding.adapting.blend import Blend, Kernel, Trials, shrunk_bias
from evenband.decoding.centring import mean_of
from evenband.decoding.decoder import Decoder
from evenband.decoding.embedder import Block, Embedder
from evenband.decoding.heads import Head, Readout
from evenband.decoding.learners.probe import readout_of
from evenband.decoding.ridge import LinearFit
from evenband.decoding.temperature import balanced_sample
from evenband.models.pooling import View
from evenband.models.registry import build_encoder
from evenband.training.runtime import Runtime

_MOST_WINDOWS = 2000
_TRIALS_FOR_MORE_FEATURES = 40
_MORE_FEATURES = ("spectrum", "whitened", "riemann", "lagged", "waveform")


class Adapted(NamedTuple):
    decoder: Decoder
    own_share: float = 0.0
    """Of the logits' spread, what models of the person's own trials supply."""


@dataclass(frozen=True)
class Person:
    decoder: Decoder
    windows: Windows
    blocks: list[np.ndarray]
    """What the decoder's heads read."""
    runtime: Runtime

    @classmethod
    def of(cls, decoder: Decoder, windows: Windows, runtime: Runtime) -> Self:
        """A calibrated decoder is centred on these windows for good."""
        windows = replace(windows, classes=decoder.classes)
        blocks = decoder.window_blocks(windows, runtime)
        if decoder.wiring.centred_by:
            means = [mean_of(block) for block in blocks]
            blocks = [block - mean for block, mean in zip(blocks, means, strict=True)]
            decoder = decoder.centred_on(torch.from_numpy(np.concatenate(means)))
        return cls(decoder.cpu(), windows, blocks, runtime)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, windows=self.windows[rows], blocks=[b[rows] for b in self.blocks])

    def logits(self, decoder: Decoder) -> np.ndarray:
        """Of the decoder, or of one that was adapted from it."""
        if decoder.wiring.piece or len(decoder.embedder.blocks) > len(self.blocks):
            return decoder.window_logits(self.windows, self.runtime)
        return decoder.block_logits(self.blocks, np.arange(len(self.windows)))

    def aligned(self, is_mixed: bool) -> Decoder:
        """Without labels: the decoder less this person's bias."""
        usual, logits = self.decoder.wiring.usual, self.logits(self.decoder)
        assert usual is not None
        # Without its label, a window tells about half as much.
        bias = shrunk_bias(usual.bias(logits, is_mixed), logits, len(logits) / 2)
        return self.with_heads(self.decoder.heads, self.decoder.wiring.reads, -bias)

    def with_heads(
        self, heads: Sequence[Head], reads: Sequence[list[int]], bias: np.ndarray
    ) -> Decoder:
        """The decoder's features under these heads, and one more that only adds `bias`."""
        widths = [block.shape[1] for block in self.blocks]
        zeros = np.zeros((len(bias), min(widths)))
        heads, reads = [*heads, _readout(zeros[0], zeros, bias)], [*reads, [int(np.argmin(widths))]]
        wiring = self.decoder.wiring.model_copy(update={"reads": reads})
        decoder = Decoder(self.decoder.embedder, heads, wiring).eval()
        decoder.offset = self.decoder.offset
        return decoder


class Lesson:
    """A person's labelled windows, ready to adapt to."""

    def __init__(self, person: Person) -> None:
        rows = np.arange(len(person.windows))
        self.person = person = person[balanced_sample(rows, person.windows.labels, _MOST_WINDOWS)]
        decoder, task = person.decoder, person.decoder.spec.task
        are_cued = task.uses_events and not (task.stride or task.background)
        self._trials = Trials.of(person.windows.table, person.windows.labels, are_cued)
        self._rows = np.arange(len(person.windows))
        n_stretches = (class_sums(blocks_of(person.windows.table), self._trials.labels) > 0).sum(0)
        self.alternates = bool(are_cued or 1 not in n_stretches)
        # Heads that read the same blocks, as voters do, are one member.
        self._reads = list(dict.fromkeys(map(tuple, decoder.wiring.reads)))
        self._member_of = [self._reads.index(tuple(own)) for own in decoder.wiring.reads]
        self._members = np.zeros((len(self._reads), len(self._rows), len(decoder.classes)))
        features = [np.hstack([person.blocks[n] for n in own]) for own in self._reads]
        relevance: dict[int, np.ndarray] = {}
        for head, member in zip(decoder.heads, self._member_of, strict=True):
            with torch.no_grad():
                self._members[member] += head(torch.from_numpy(features[member])).numpy()
                if isinstance(head, Readout) and not head.settings.hidden:
                    weight = (head.linear.weight * head.sharpness).double().numpy()
                    relevance[member] = relevance.get(member, 0) + weight
        self._kernels = {
            member: Kernel(features[member], None if weight is None else (weight**2).sum(0))
            for member, own in enumerate(self._reads)
            if not self._is_redundant(own)
            for weight in [relevance.get(member)]
        }
        self._more = self._more_features()
        self._all_kernels = [*self._kernels.values(), *(kernel for _, kernel in self._more)]

    def adapted(self) -> Adapted:
        person, decoder = self.person, self.person.decoder
        blend = Blend.of(self._members, self._all_kernels, self._trials, self._rows)
        weights = blend.member_weights[self._member_of].tolist()
        heads = [head.scaled(weight) for head, weight in zip(decoder.heads, weights, strict=True)]
        reads = list(decoder.wiring.reads)
        more: list[tuple[Embedder, Kernel]] = []
        for number, (duals, intercept) in blend.own.items():
            kernel = self._all_kernels[number]
            weight = duals.T @ kernel.values * kernel.prior
            heads.append(_readout(kernel.centre, weight, intercept))
            if number < len(self._kernels):
                reads.append(list(self._reads[list(self._kernels)[number]]))
            else:
                reads.append([len(person.blocks) + len(more)])
                more.append(self._more[number - len(self._kernels)])
        adapted = person.with_heads(heads, reads, blend.bias)
        for embedder, kernel in more:
            _extend(adapted, embedder, len(kernel.centre))
        return Adapted(adapted, blend.own_share)

    @cached_property
    def held_out(self) -> np.ndarray:
        """Each window's logits, from the whole procedure without its stretch of time."""
        logits = np.empty(self._members.shape[1:])
        for out in self._trials.folds(self._rows):
            blend = Blend.of(self._members, self._all_kernels, self._trials, self._rows[~out])
            logits[out] = blend.logits(self._members, self._all_kernels, self._rows[out])
        return logits

    def _is_redundant(self, blocks: tuple[int, ...]) -> bool:
        """A mean of features that are read singly too."""
        known = self.person.decoder.embedder.blocks
        encoder, (pooling, part) = known[blocks[0]]
        is_mean = len(blocks) == 1 and pooling != "flatten"
        return is_mean and Block(encoder, View("flatten", part)) in known

    def _more_features(self) -> list[tuple[Embedder, Kernel]]:
        """What did not carry over between people, so that a stack dropped it, may hold in one."""
        embedder, windows = self.person.decoder.embedder, self.person.windows
        if not embedder.names or len(windows) < _TRIALS_FOR_MORE_FEATURES:
            return []
        spec, more = embedder.spec, []
        has = {embedder.encoders[n].kind for n, view in embedder.blocks if view.pooling != "mean"}
        has |= {encoder.kind for encoder in embedder.encoders if not encoder.layout.per_channel}
        for kind in _MORE_FEATURES:
            encoder = build_encoder({"kind": kind})
            if kind not in has and (spec.task.uses_events or not encoder.needs_events):
                own = Embedder.of(encoder.fit(spec.taken(windows)), "flatten", spec)
                more.append((own, Kernel(own.features(windows, self.person.runtime), None)))
        return more


def _readout(centre: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> Readout:
    return readout_of(LinearFit(centre, weight, bias, 0.0, np.empty(0))).eval()


def _extend(decoder: Decoder, more: Embedder, width: int) -> None:
    old, (encoder,) = decoder.embedder, more.encoders
    blocks = [*old.blocks, Block(len(old.encoders), more.blocks[0].view)]
    names = [*old.names, encoder.kind]
    decoder.embedder = Embedder([*old.encoders, encoder], blocks, old.spec, names).eval()
    if decoder.offset is not None:
        decoder.offset = torch.cat([decoder.offset, torch.zeros(width)])
