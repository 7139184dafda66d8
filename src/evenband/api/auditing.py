"""`audit`: which frequencies each model keeps, on the same held-out windows."""

from collections.abc import Sequence
from typing import Any, Literal

from evenband.data.opening import open_corpus
from evenband.errors import EvenbandError
from evenband.experiment.auditing import AUDIT, Auditing
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.models import identities
from evenband.experiment.overview import OVERVIEW, write_overview
from evenband.experiment.resolving import (
    resolve_models,
)
from evenband.report import REPORT, write_report
from evenband.storage.folder import OutputFolder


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
    auditing = Auditing(open_corpus(data, **task_keys), job)
    models = [each.for_windows(auditing.sample.windows) for each in models]
    reads = [*auditing.corpus.paths, *(path for each in models for path in each.source.paths)]
    request = job.request("audit", auditing.corpus) | {"model": identities(models)}
    with OutputFolder.open(out, request, (AUDIT, OVERVIEW, REPORT), overwrite, reads) as output:
        found = auditing.write(models, output)
        if out is not None:
            write_overview(output, [auditing.corpus])
            write_report(output)
    return found.content()
