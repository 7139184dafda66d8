"""The frequency audit of several models, on the same held-out windows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from evenband.bias.audit import audit_encoder
from evenband.bias.sample import draw_sample
from evenband.bias.settings import BANDS
from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.provenance import overlap
from evenband.errors import EvenbandError
from evenband.experiment.job import Job
from evenband.experiment.models import Model, OnEncoder
from evenband.experiment.sources import (
    Context,
    Stored,
    ToPretrain,
    overlap_of,
)
from evenband.models.checkpoint import Checkpoint
from evenband.models.encoder import Encoder
from evenband.progress import say
from evenband.results.audit import Audit, Entry, LossCurves, PretrainingSummary
from evenband.storage import read_json, write_json
from evenband.storage.folder import Codec, OutputFolder
from evenband.text import counted
from evenband.training.pretraining import EXAMPLE, METRICS

AUDIT = "audit.json"
ENTRIES = Codec[list[Entry]](
    ".json",
    lambda path: list(map(Entry.model_validate, read_json(path))),
    lambda path, entries: write_json(path, [entry.content() for entry in entries]),
)
_CURVE = "held_out/band/"


class Auditing:
    """One dataset's sample and held-out groups."""

    def __init__(self, corpus: Corpus, job: Job) -> None:
        self.corpus, self.job = corpus, job
        self.settings = job.config.audit
        self.sample = draw_sample(corpus, self.settings.windows)
        for remark in self.sample.remarks:
            say(remark)

    def write(self, models: Sequence[Model], output: OutputFolder) -> Audit:
        device = self.job.runtime.device.type
        entries = [
            output.memo(
                ["audit", model.name, model.identity(), device],
                partial(self.entries, model),
                ENTRIES,
            )
            for model in models
        ]
        audit = Audit(
            **dict(self.job.record(self.corpus)),
            encoders=[entry for own in entries for entry in own],
            bands=[band.centre for band in BANDS],
            sample=self.sample.describe(),
            settings=self.settings.model_dump(mode="json"),
            models={model.name: model.identity() for model in models},
        )
        output.write(AUDIT, write_json, audit.content())
        return audit

    def entries(self, model: Model) -> list[Entry]:
        """The model's audit, or one for each layer and checkpoint that `[select]` asks for."""
        context = Context(self.job, self.corpus, self.sample.fold)
        if isinstance(model.source, ToPretrain):
            model = OnEncoder(model.name, model.role, model.source.pretrained(context))
        entries = []
        for encoder, traits in model.source.candidates(context):
            name = ", ".join([model.name, *(f"{key} {value}" for key, value in traits.items())])
            say(f"Auditing {name}")
            entries.append(self._entry(model, name, encoder, traits))
        return entries

    def _entry(self, model: Model, name: str, encoder: Encoder, traits: Mapping[str, int]) -> Entry:
        job, sample = self.job, self.sample
        encoder = self._fitted(model, encoder)
        found = audit_encoder(encoder, sample, self.settings, job.runtime, job.seed)
        montages = [sample.windows.montages[i] for i in sample.windows.table["montage"].unique()]
        remarks = [text for montage in montages for text in encoder.remarks(montage)]
        if seen := overlap(model.source.trained_on, self.corpus, sample.tested):
            groups = counted(len(seen), f"held-out {sample.tested.unit}")
            remarks.append(f"Its pretraining saw {groups}, which may flatter it.")
            say(f"{model.name}: {remarks[-1]}")
        if job.config.select.layers and not encoder.depth:
            remarks.append("It has no layers to choose from, so its output is audited.")
        found.remarks = list(dict.fromkeys(found.remarks + remarks))
        source = model.source
        return Entry(
            **dict(found),
            model=model.name,
            name=name,
            role=model.role,
            seed=job.seed,
            layer=traits.get("layer", getattr(encoder, "layer", None)),
            step=traits.get("step"),
            swept=list(traits),
            overlap=overlap_of([source], self.corpus, sample.tested),
            parameters=sum(parameter.numel() for parameter in encoder.parameters()),
            pretraining=_pretraining(source.checkpoint) if isinstance(source, Stored) else None,
        )

    def _fitted(self, model: Model, encoder: Encoder) -> Encoder:
        sample = self.sample
        if encoder.supervised:
            raise EvenbandError(
                f"{model.name} learns its features from labels, so it has none to audit. Train it, "
                "and give the trained module to evenband.audit."
            )
        if not encoder.fits_to_labels:
            with self.job.runtime.seeded(self.job.seed):
                return encoder.fit(sample.windows[sample.rows("train")])
        if not self.corpus.is_labelled or sample.fold is None:
            raise EvenbandError(
                f"{model.name} is fitted on the classes of recordings that are not held out. "
                "Give two or more labelled recordings, or leave it out."
            )
        windows = replace(labelled_windows(self.corpus), n_times=sample.windows.n_times)
        return encoder.fit(windows[sample.fold.rows(windows.table, "train")])


def _pretraining(checkpoint: Checkpoint) -> PretrainingSummary:
    """Its size and, where the folder has them, figures 4B and 4C of the paper."""
    metrics, example = checkpoint.folder / METRICS, checkpoint.folder / EXAMPLE
    lines = metrics.read_bytes().splitlines()[: checkpoint.step] if metrics.exists() else []
    records = [json.loads(line) for line in lines if _CURVE.encode() in line]
    losses = {
        key.removeprefix(_CURVE): [record[key] and record[key] / first for record in records]
        for key, first in (records[0].items() if records else ())
        if key.startswith(_CURVE) and first
    }
    steps = [record["step"] for record in records]
    return PretrainingSummary(
        hours=checkpoint.config["data"]["hours"],
        steps=checkpoint.step,
        curves=LossCurves(steps=steps, relative_loss=losses) if losses else None,
        example=read_json(example) if example.exists() else None,
    )
