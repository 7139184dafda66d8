"""Importing braindecode, and building its networks from plain values."""

import inspect
import warnings
from functools import cache
from typing import Any

from torch import nn

from evenband.errors import EvenbandError, require
from evenband.settings import KeyValues

# What a saved configuration says of its data and its head. An adapter sets these itself.
_NOT_OPTIONS = {
    *("self", "kwargs", "n_chans", "chs_info", "n_times", "input_window_seconds", "sfreq"),
    *("n_outputs", "final_layer", "return_encoder_output", "return_feature", "return_features"),
}


@cache
def braindecode() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of names that MNE is about to change
        try:
            return require("braindecode", "braindecode")
        except OSError as error:
            raise EvenbandError(
                f"braindecode is installed, but a library that it imports does not load ({error}). "
                "This happens when torchaudio was built for CUDA and torch was not. Install torch "
                "and torchaudio of one build, as pytorch.org shows."
            ) from None


def option_defaults(class_name: str) -> dict[str, object]:
    """The arguments that shape the network."""
    parameters = inspect.signature(getattr(braindecode().models, class_name).__init__).parameters
    return {name: each.default for name, each in parameters.items() if name not in _NOT_OPTIONS}


def build_network(class_name: str, options: KeyValues, **fixed: Any) -> Any:
    """The network without its last, classifying layer."""
    defaults = option_defaults(class_name)
    if unknown := [name for name in options if name not in defaults]:
        raise EvenbandError(
            f"{class_name} has no option `{unknown[0]}`. Its options are {', '.join(defaults)}."
        )
    arguments = {name: _layer_or_value(value) for name, value in options.items()} | fixed
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the head, and of placeholder channels
        try:
            network = getattr(braindecode().models, class_name)(n_outputs=1, **arguments)
        except Exception as error:
            raise EvenbandError(
                f"braindecode cannot build {class_name} ({error}). Check `window`, and `options` "
                f"in [encoder.{class_name}]."
            ) from error
    network.final_layer = nn.Identity()
    return network


def _layer_or_value(value: Any) -> Any:
    """braindecode would import whatever a downloaded file names. Only torch's layers pass here."""
    if isinstance(value, str) and value.startswith("torch.nn."):
        return getattr(nn, value.rpartition(".")[2], value)
    return value
