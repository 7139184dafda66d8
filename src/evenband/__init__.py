"""From a folder of raw EEG to a pretrained foundation model, an honest score and an audit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenband.version import __version__

if TYPE_CHECKING:
    from evenband.api.adapting import adapt
    from evenband.api.auditing import audit
    from evenband.api.benchmarking import benchmark
    from evenband.api.data import inspect, load_windows, prepare, simulate
    from evenband.api.decoding import fit
    from evenband.api.embedding import embed
    from evenband.api.evaluation import evaluate
    from evenband.api.loading import export, load
    from evenband.api.prediction import predict
    from evenband.api.pretraining import pretrain
    from evenband.api.running import demo, run
    from evenband.api.streaming import stream
    from evenband.errors import EvenbandError
    from evenband.estimators import EEGClassifier, EEGEmbedder, EEGRegressor
    from evenband.models.encoder import Encoder, TokenLayout
    from evenband.models.wrapped import Wrapped
    from evenband.objectives.objective import Objective
    from evenband.settings import Settings
    from evenband.streaming.stream import Stream

__all__ = [
    "EEGClassifier",
    "EEGEmbedder",
    "EEGRegressor",
    "Encoder",
    "EvenbandError",
    "Objective",
    "Settings",
    "Stream",
    "TokenLayout",
    "Wrapped",
    "__version__",
    "adapt",
    "audit",
    "benchmark",
    "demo",
    "embed",
    "evaluate",
    "export",
    "fit",
    "inspect",
    "load",
    "load_windows",
    "predict",
    "prepare",
    "pretrain",
    "run",
    "simulate",
    "stream",
]

# Imported on first use, so that reading data does not wait for torch.
_HOMES = {
    "api.data": ("inspect", "load_windows", "prepare", "simulate"),
    "api.evaluation": ("evaluate",),
    "api.pretraining": ("pretrain",),
    "api.auditing": ("audit",),
    "api.benchmarking": ("benchmark",),
    "api.decoding": ("fit",),
    "api.prediction": ("predict",),
    "api.embedding": ("embed",),
    "estimators": ("EEGClassifier", "EEGEmbedder", "EEGRegressor"),
    "api.loading": ("export", "load"),
    "models.encoder": ("Encoder", "TokenLayout"),
    "objectives.objective": ("Objective",),
    "settings": ("Settings",),
    "models.wrapped": ("Wrapped",),
    "api.running": ("demo", "run"),
    "api.adapting": ("adapt",),
    "api.streaming": ("stream",),
    "streaming.stream": ("Stream",),
    "errors": ("EvenbandError",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"evenband.{module}"), name)
    raise AttributeError(f"module 'evenband' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
