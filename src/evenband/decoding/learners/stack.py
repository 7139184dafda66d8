"""Adding up the logits of several fits, with weights from held-out training groups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evenband.data.windows import Windows
from evenband.decoding.decoder import Decoder
from evenband.decoding.embedder import Block, Embedder
from evenband.decoding.features import Features
from evenband.decoding.heads import Head
from evenband.decoding.learners.learner import Fitted, InnerSplits, Learner
from evenband.decoding.stacking import shares_of, stack
from evenband.decoding.temperature import telling_rows
from evenband.models.encoder import Encoder


@dataclass(frozen=True)
class Stack(Learner):
    """Of the parts of all its members, it keeps those that get a weight."""

    members: Mapping[str, Learner]
    takes_any_reference = True

    @property
    def needs_classes(self) -> bool:
        return all(member.needs_classes for member in self.members.values())

    def fit(self, train: Windows, splits: InnerSplits, features: Features) -> Fitted:
        parts = [
            (name, part)
            for name, member in self.members.items()
            if not (train.target.is_number and member.needs_classes)
            for part in member.parts(train, splits, features)
        ]
        return stacked(parts, train.labels, splits)


def stacked(parts: Sequence[tuple[str, Fitted]], labels: np.ndarray, splits: InnerSplits) -> Fitted:
    """Each part comes with its model's name, which is empty if there is only one model."""
    logits = np.stack([part.held_out for _, part in parts])
    truth, known = labels[splits.order], np.flatnonzero(np.isfinite(logits).all((0, 2)))
    known = known[telling_rows(truth[known], logits.shape[2])]
    weights, loss = stack(logits[:, known], truth[known])
    shares = shares_of(weights, logits[:, known]).tolist()
    kept = np.flatnonzero(weights).tolist()
    models: Counter[str] = Counter()
    chosen: dict[str, dict[str, float]] = {"shares": {}, "strengths": {}}
    for place in kept:
        name, part = parts[place]
        title = f"{name} {part.decoder.embedder.blocks[0].view}".strip()
        models.update({name: shares[place]})
        chosen["shares"][title] = shares[place]
        if isinstance(strength := part.chosen.get("strength"), float):
            chosen["strengths"][title] = strength
    decoder = _summed([(parts[n][0], parts[n][1].decoder, weights[n]) for n in kept])
    of_models = {"models": dict(sorted(models.items()))} if any(models) else {}
    return Fitted(decoder, splits, np.tensordot(weights, logits, 1), {**of_models, **chosen}, loss)


def _summed(terms: Sequence[tuple[str, Decoder, float]]) -> Decoder:
    """An encoder that several terms share is run once."""
    names: dict[Encoder, str] = {}
    blocks: list[Block] = []
    heads: list[Head] = []
    reads: list[list[int]] = []
    for name, decoder, weight in terms:
        encoders = decoder.embedder.encoders
        names |= dict.fromkeys(encoders, name)
        reads += [[len(blocks) + n for n in own] for own in decoder.wiring.reads]
        blocks += [Block(list(names).index(encoders[n]), v) for n, v in decoder.embedder.blocks]
        heads += [head.scaled(float(weight)) for head in decoder.heads]
    embedder = Embedder(list(names), blocks, decoder.spec, list(filter(None, names.values())))
    return Decoder(embedder, heads, decoder.wiring.model_copy(update={"reads": reads})).eval()
