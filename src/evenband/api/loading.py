"""`load` and `export`: a MODEL or a decoder as a torch module, or as an ONNX file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evenband.decoding.decoder import Decoder
from evenband.decoding.onnx import Export
from evenband.decoding.stored import describe
from evenband.errors import EvenbandError
from evenband.experiment.job import ConfigLike, Job, PathLike
from evenband.experiment.resolving import (
    encoder_of,
    find_decoder,
    resolve_model,
)
from evenband.experiment.sources import Context
from evenband.models.encoder import Encoder
from evenband.storage import atomic
from evenband.storage.output_file import OutputFile
from evenband.training.inference import needs_cpu


def load(
    model: Any,
    *,
    layer: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    config: ConfigLike = None,
) -> Encoder | Decoder:
    """The encoder that MODEL names, or the `Decoder` in a decoder's folder, in evaluation mode.

    Both take `(batch, n_channels, n_times)` preprocessed microvolts at 200 Hz, and `ch_names`.
    An encoder returns tokens, read after `layer` if that is given; a decoder, probabilities.
    """
    job = Job.make(seed, device, "fp32", config)
    module: Encoder | Decoder | None = find_decoder(model)
    if module is None:
        module = encoder_of(resolve_model(model, job), Context(job), layer)
    elif layer is not None:
        raise EvenbandError("A decoder's head reads one layer. Leave `layer` out.")
    return module.to("cpu" if needs_cpu(module) else job.runtime.device).eval()


def export(
    model: Any,
    *,
    out: PathLike,
    ch_names: Sequence[str] | None = None,
    window: float | None = None,
    layer: int | None = None,
    config: ConfigLike = None,
    overwrite: bool = False,
) -> Path:
    """Write a graph from `signal`, `(batch, n_channels, n_times)`, to `tokens` or `probabilities`.

    `signal` is preprocessed microvolts at 200 Hz. The batch is free; `ch_names` and `window`
    (seconds) are fixed in the graph, and are by default the model's own.
    """
    file = OutputFile(out, (".onnx",), overwrite)
    module = load(model, layer=layer, config=config)
    graph = Export(module, ch_names, window)
    identity = describe(module) if isinstance(module, Decoder) else module.identity()
    if file.claim(["export", graph.metadata, identity]):
        content = graph.content()
        with file.writing(), atomic(file.path) as temporary:
            temporary.write_bytes(content)
    return file.path
