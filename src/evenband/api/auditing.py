"""`audit`: which frequencies each model keeps, on the same held-out windows."""

from collections.abc import Sequence
from typing import Any, Literal

from evenband.data.opening import DataLike, open_corpus
from evenband.errors import EvenbandError
from evenband.experiment.auditing import AUDIT, Auditing
from evenband.experiment.job import ConfigLike, Job, PathLike, training_flags
from evenband.experiment.models import identities
from evenband.experiment.overview import OVERVIEW, write_overview
from evenband.experiment.resolving import ModelsLike, resolve_models
from evenband.report import REPORT, write_report
from evenband.storage.folder import OutputFolder


def audit(
    data: DataLike,
    /,
    model: ModelsLike,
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
    **task_keys: object,
) -> dict[str, Any]:
    """Measure which frequencies an encoder keeps.

    Small decoders recover each 5 Hz band's waveform and power from the encoder's features. They
    are scored on held-out windows.

    Parameters
    ----------
    data
        As for `evaluate`. It needs no labels.
    model : str, Path, Module, callable, or a list or dict of them
        Encoders, named as for `evaluate`. A recipe is pretrained without the held-out data. For
        your own module or function, see `Wrapped`.
    layers : int, list of int or "all", optional
        Audit each of these layers.
    checkpoints : bool
        Audit every step that `pretrain` kept with `save_every`.
    out, steps, epochs, batch_size, seed, device, precision, config, overwrite, **task_keys
        As for `evaluate`.

    Returns
    -------
    dict
        The content of `audit.json`. Its "encoders" has an entry for each model, with the share
        of each band that was recovered, and a verdict in words.

    Examples
    --------
    >>> found = evenband.audit("recordings", ["fame-tiny", "mae-tiny"], out="audit")
    >>> for entry in found["encoders"]:
    ...     print(entry["name"], entry["power"]["verdict"])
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
