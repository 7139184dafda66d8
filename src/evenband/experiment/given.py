"""Rows of results that have no learner: a stored decoder, and the covariates alone."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenband.decoding.decoder import Decoder
from evenband.decoding.learners.learner import Learner
from evenband.decoding.stored import DESCRIPTION, describe
from evenband.errors import EvenbandError
from evenband.evaluation.covariates import Covariates
from evenband.experiment.models import Model
from evenband.experiment.resolving import find_decoder
from evenband.experiment.sources import Context
from evenband.storage import digest
from evenband.text import listed

COVARIATES = "covariates"


class _WithoutLearner(Model):
    def _learner(self, context: Context) -> Learner:
        raise EvenbandError(f"{self.name} can only be scored, by `evaluate`.")


@dataclass(frozen=True)
class CovariatesAlone(_WithoutLearner):
    covariates: Covariates

    def identity(self) -> object:
        return digest(self.covariates.values.to_csv())


@dataclass(frozen=True)
class Applied(_WithoutLearner):
    decoder: Decoder
    paths: Sequence[Path]

    def identity(self) -> object:
        return digest(describe(self.decoder))


def decoder_among(models: Any) -> tuple[Applied | None, Any]:
    """The stored decoder among what `evaluate` was given, and the other models."""
    found, others = [], []
    for given in models if isinstance(models, list | tuple) else [models]:
        for name, model in given.items() if isinstance(given, Mapping) else [(None, given)]:
            if (decoder := find_decoder(model)) is None:
                others.append(model if name is None else {name: model})
                continue
            path = os.fspath(model) if isinstance(model, str | os.PathLike) else None
            paths = [Path(path).expanduser() / DESCRIPTION] if path else []
            found.append(Applied(str(name or path or "decoder"), "decoder", decoder, paths))
    if len(found) > 1:
        raise EvenbandError(
            f"{listed(each.name for each in found)} are all decoders, and each reads the data in "
            "its own way. Evaluate one at a time."
        )
    return (found[0], others) if found else (None, models)
