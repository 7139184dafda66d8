"""`load`: a MODEL or a decoder as a torch module."""

import os
from pathlib import Path
from typing import Any

from evenband.api.job import ConfigLike, Job
from evenband.api.models import NAMES, Context, from_hub, resolve_model
from evenband.errors import EvenbandError
from evenband.evaluation.decoder import DESCRIPTION, Decoder
from evenband.models.encoder import Encoder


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
    if decoder := find_decoder(model):
        if layer is not None:
            raise EvenbandError("A decoder's head reads one layer. Leave `layer` out.")
        return _placed(decoder, decoder.encoder, job)
    encoder = at_layer(resolve_model(model, job).encoder(Context(job)), layer)
    return _placed(encoder, encoder, job)


def find_decoder(model: Any) -> Decoder | None:
    """The decoder that `model` is or names; None if it is anything else."""
    if isinstance(model, Decoder):
        return model
    if not isinstance(model, str | os.PathLike) or model in NAMES:
        return None
    folder = _folder(model)
    return Decoder.load(folder) if (folder / DESCRIPTION).is_file() else None


def load_decoder(model: Any) -> Decoder:
    is_path = isinstance(model, str | os.PathLike)
    if decoder := find_decoder(_folder(model) if is_path else model):
        return decoder
    raise EvenbandError(
        f"{model if is_path else type(model).__name__} is not a decoder: it has no {DESCRIPTION}. "
        "Make one with `evenband fit DATA --model MODEL --out DECODER`, and give that folder."
    )


def at_layer(encoder: Encoder, layer: int | None) -> Encoder:
    return encoder if layer is None else encoder.at_layer(layer)


def _folder(model: str | os.PathLike[str]) -> Path:
    if isinstance(model, str) and model.lower().startswith("hf:"):
        return from_hub(model[3:])
    return Path(model).expanduser()


def _placed(module: Encoder | Decoder, encoder: Encoder, job: Job) -> Encoder | Decoder:
    return module.to("cpu" if encoder.needs_cpu else job.runtime.device).eval()
