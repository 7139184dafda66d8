"""`load` and `export`: a MODEL or a decoder as a torch module, or as an ONNX file."""

from collections.abc import Sequence
from pathlib import Path

from evenband.decoding.decoder import Decoder
from evenband.decoding.onnx import Export
from evenband.decoding.stored import describe
from evenband.errors import EvenbandError
from evenband.experiment.job import ConfigLike, Job, PathLike
from evenband.experiment.resolving import (
    ModelLike,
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
    model: ModelLike,
    *,
    layer: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    config: ConfigLike = None,
) -> Encoder | Decoder:
    """Load an encoder or a decoder as a torch module.

    Parameters
    ----------
    model : str, Path, Module or callable
        An encoder, named as for `evaluate`, or a decoder's folder.
    layer : int, optional
        Read the encoder after this layer, counted from 1.
    seed, device, config
        As for `evaluate`.

    Returns
    -------
    Encoder or Decoder
        In evaluation mode. Both take `(batch, n_channels, n_times)` preprocessed microvolts at
        200 Hz, and the channels' names. An encoder returns `(batch, n_tokens, width)`. A decoder
        returns the probability of each of its `classes`, or a number.

    Examples
    --------
    >>> windows = evenband.load_windows("recording.edf")
    >>> encoder = evenband.load("evenband-base")
    >>> tokens = encoder(torch.from_numpy(windows.X[:8]), windows.ch_names)
    """
    job = Job.make(seed, device, "fp32", config)
    module: Encoder | Decoder | None = find_decoder(model)
    if module is None:
        module = encoder_of(resolve_model(model, job), Context(job), layer)
    elif layer is not None:
        raise EvenbandError("A decoder's head reads one layer. Leave `layer` out.")
    return module.to("cpu" if needs_cpu(module) else job.runtime.device).eval()


def export(
    model: ModelLike,
    *,
    out: PathLike,
    ch_names: Sequence[str] | None = None,
    window: float | None = None,
    layer: int | None = None,
    config: ConfigLike = None,
    overwrite: bool = False,
) -> Path:
    """Write an encoder or a decoder as an ONNX file, which runs without Python.

    Its input "signal" is `(batch, n_channels, n_times)` preprocessed microvolts at 200 Hz. Its
    output is an encoder's "tokens", or a decoder's "probabilities" or "prediction" of a number.

    Parameters
    ----------
    model, layer, config
        As for `load`.
    out : str or Path
        An `.onnx` file.
    ch_names : list of str, optional
        The input's channels, in order. Default: the model's own.
    window : float, optional
        The input's length in seconds. Default: the model's own.
    overwrite
        As for `evaluate`.

    Returns
    -------
    Path
        The file.

    Examples
    --------
    >>> evenband.export("decoder", out="decoder.onnx")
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
