"""`audit`: which frequencies each model keeps, on the same held-out windows."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from evenband.api.auto import Auto
from evenband.api.job import ConfigLike, Job, PathLike, output_folder, training_flags
from evenband.api.model_kinds import identities, inputs
from evenband.api.models import Context, Model, Stored, ToPretrain, resolve_models
from evenband.api.overview import OVERVIEW, write_overview
from evenband.bias.audit import audit_encoder
from evenband.bias.sample import draw_sample
from evenband.bias.settings import BANDS
from evenband.data.corpus import Corpus
from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.data.provenance import overlap
from evenband.errors import EvenbandError
from evenband.models.checkpoint import Checkpoint
from evenband.models.encoder import Encoder
from evenband.progress import say
from evenband.report import REPORT, write_report
from evenband.storage import claim_folder, digest, read_json, write_json
from evenband.text import counted
from evenband.training.pretraining import EXAMPLE, METRICS

AUDIT = "audit.json"
_FINISHED = ".audited"  # each encoder's entry, from which an interrupted run resumes
AUDIT_FILES = (AUDIT, f"{_FINISHED}/*.json", OVERVIEW, REPORT)
_CURVE = "held_out/band/"


def audit(
    data: Any,
    /,
    model: Any,
    *,
    out: PathLike | None = None,
    layers: Literal["all"] | int | Sequence[int] | None = None,
    checkpoints: bool = False,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
    **task_keys: Any,
) -> dict[str, Any]:
    """Measure which frequencies one model or a list of them keeps; return `audit.json`'s content.

    A model is a MODEL string, or any module or function of `(batch, n_channels, n_times)`
    microvolts at 200 Hz (see `Wrapped`). A recipe is pretrained without the held-out groups, for
    `steps` or `epochs`. `layers` and `checkpoints` audit each of those layers and kept steps.
    """
    job = Job.make(
        seed,
        device,
        precision,
        config,
        training=training_flags(steps, epochs, batch_size),
        window=task_keys.get("window"),
        select={
            "layers": [layers] if isinstance(layers, int) else layers,
            "checkpoints": checkpoints or None,
        },
    )
    models = resolve_models(model, job)
    if not models:
        raise EvenbandError("No model was given. Name one or more to audit.")
    if any(isinstance(each, Auto) for each in models):
        raise EvenbandError("`auto` is a stack of several models. Audit them by their own names.")
    auditing = Auditing(open_corpus(data, **task_keys), job)
    models = [each.for_windows(auditing.sample.windows) for each in models]
    request = job.request("audit", auditing.corpus) | {"model": identities(models)}
    with output_folder(out) as folder:
        claim_folder(folder, request, AUDIT_FILES, overwrite, inputs(auditing.corpus, models))
        found = auditing.write(models, folder)
        if out is not None:
            write_overview(folder, [auditing.corpus])
            write_report(folder, AUDIT_FILES)
    return found


class Auditing:
    """One dataset's sample and held-out groups."""

    def __init__(self, corpus: Corpus, job: Job) -> None:
        self.corpus, self.job = corpus, job
        self.settings = job.config.audit
        self.sample = draw_sample(corpus, self.settings.windows)
        for remark in self.sample.remarks:
            say(remark)

    def write(self, models: Sequence[Model], folder: Path) -> dict[str, Any]:
        content = {
            "encoders": [entry for model in models for entry in self.entries(model, folder)],
            "bands": [band.centre for band in BANDS],
            "sample": self.sample.describe(),
            "settings": self.settings.model_dump(mode="json"),
            "models": {model.name: model.identity() for model in models},
            **self.job.record(self.corpus),
        }
        write_json(folder / AUDIT, content)
        return json.loads(json.dumps(content))

    def entries(self, model: Model, folder: Path | None = None) -> list[dict[str, Any]]:
        """The model's audit, or one for each layer and checkpoint that `[select]` asks for.

        With a `folder`, each is kept there and is not computed again.
        """
        context = Context(self.job, self.corpus, self.sample.fold)
        if isinstance(model, ToPretrain):
            model = model.pretrained(context)
        entries = []
        for encoder, traits in model.candidates(context):
            name = ", ".join([model.name, *(f"{key} {value}" for key, value in traits.items())])
            key = digest([name, self.settings.model_dump(mode="json")])
            path = folder and folder / _FINISHED / f"{key}.json"
            if path and path.exists():
                entries.append(read_json(path))
                continue
            say(f"Auditing {name}")
            entries.append({"name": name, **self._entry(model, encoder), **traits})
            if path:
                write_json(path, entries[-1])
        return entries

    def _entry(self, model: Model, encoder: Encoder) -> dict[str, Any]:
        job, sample = self.job, self.sample
        encoder = self._fitted(model, encoder)
        found = audit_encoder(encoder, sample, self.settings, job.runtime, job.seed)
        montages = [sample.windows.montages[i] for i in sample.windows.table["montage"].unique()]
        remarks = [text for montage in montages for text in encoder.remarks(montage)]
        if seen := overlap(model.trained_on, self.corpus, sample.tested):
            groups = counted(len(seen), f"held-out {sample.tested.unit}")
            remarks.append(f"Its pretraining saw {groups}, which may flatter it.")
            say(f"{model.name}: {remarks[-1]}")
        if job.config.select.layers and not encoder.depth:
            remarks.append("It has no layers to choose from, so its output is audited.")
        return {
            "model": model.name,
            "role": model.role,
            "seed": job.seed,
            "layer": getattr(encoder, "layer", None),
            "step": None,
            "overlap": bool(seen),
            "parameters": sum(parameter.numel() for parameter in encoder.parameters()),
            **found,
            "remarks": list(dict.fromkeys(found["remarks"] + remarks)),
            "pretraining": _pretraining(model.checkpoint) if isinstance(model, Stored) else None,
        }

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


def _pretraining(checkpoint: Checkpoint) -> dict[str, Any]:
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
    return {
        "hours": checkpoint.config["data"]["hours"],
        "steps": checkpoint.step,
        "curves": {"steps": steps, "relative_loss": losses} if losses else None,
        "example": read_json(example) if example.exists() else None,
    }
