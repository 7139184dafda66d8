"""An encoder or a decoder as an ONNX graph, which is checked against torch."""

import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evenband.data.task import Task
from evenband.data.windows import Montage
from evenband.decoding.decoder import Decoder
from evenband.dsp.trailing import past_seconds
from evenband.errors import EvenbandError, require, validated
from evenband.models.channels import standard_montage
from evenband.models.encoder import Encoder
from evenband.models.spectra import n_samples
from evenband.models.wrapped import Wrapped
from evenband.progress import say
from evenband.recordings.recording import SFREQ
from evenband.recordings.transform import Preprocessing
from evenband.settings import KeyValues
from evenband.version import __version__

_MOST_BYTES = 2**31 - 2**24  # of one protocol buffer, less room for the graph
_TOLERANCE = 1e-4
_TYPICAL_MICROVOLTS = 20.0


class Export:
    """`module` for one cap and one length of window."""

    def __init__(
        self, module: Encoder | Decoder, ch_names: Sequence[str] | None, window: float | None
    ) -> None:
        for package in ("onnx", "onnxscript", "onnxruntime"):
            require(package, "onnx")
        _check_exportable(module)
        montage, n_times = _montage(module, ch_names), _n_times(module, window)
        remarks = (
            module.embedder.remarks([montage])
            if isinstance(module, Decoder)
            else module.remarks(montage)
        )
        for remark in remarks:
            say(remark)
        self.metadata = _metadata(module, montage, n_times)
        self._graph, self._shape = (
            _ForOneCap(module, montage).eval(),
            (len(montage.ch_names), n_times),
        )

    def content(self) -> bytes:
        converted = _converted(self._graph, self._shape)
        for key, value in self.metadata.items():
            converted.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))
        content = converted.SerializeToString()
        _check_agreement(content, self._graph, self._shape)
        return content


class _ForOneCap(nn.Module):
    def __init__(self, module: Encoder | Decoder, montage: Montage) -> None:
        super().__init__()
        self.module, self.montage = module, montage
        self.output = "tokens"
        if isinstance(module, Decoder):
            self.output = "prediction" if module.target.is_number else "probabilities"

    def forward(self, signal: Tensor) -> Tensor:
        if isinstance(self.module, Decoder):
            return self.module.outputs(signal, self.montage)
        return self.module.encode(signal, self.montage).flatten(1, 2)


def _check_exportable(module: Encoder | Decoder) -> None:
    if isinstance(module, Wrapped):
        raise EvenbandError(f"{module.name} is your own code. Export it with torch.onnx.export.")
    if isinstance(module, Encoder) and module.needs_fit and not module.trained_on:
        raise EvenbandError("This model has to be fitted. Use `fit`, and export the decoder.")
    if (size := sum(tensor.nbytes for tensor in module.state_dict().values())) > _MOST_BYTES:
        raise EvenbandError(
            f"The weights take {size / 2**30:.1f} GiB, and one ONNX file holds 2. "
            "Use `evenband.load`, or a smaller model."
        )


def _montage(module: Encoder | Decoder, ch_names: Sequence[str] | None) -> Montage:
    own = module.spec.usual if isinstance(module, Decoder) else module.contract.channels
    if isinstance(ch_names, str):
        ch_names = [name.strip() for name in ch_names.split(",")]
    names = tuple(own or () if ch_names is None else ch_names)
    if not names:
        raise EvenbandError(
            "This model takes any channels, but a graph takes fixed ones. Name them in order, "
            "as in --channels C3,Cz,C4 (`ch_names` in Python)."
        )
    montage = standard_montage(names)
    if len(set(montage.ch_names)) < len(names):
        raise EvenbandError(f"A channel is named twice in {', '.join(names)}. Name each once.")
    if isinstance(module, Decoder):
        module.spec.check(montage.ch_names, "The list of channels")
    return montage


def _n_times(module: Encoder | Decoder, window: float | None) -> int:
    if not isinstance(module, Decoder):
        seconds = module.contract.window or None if window is None else window
        given = {} if seconds is None else {"window": seconds}
        return n_samples(validated(Task, given, "export").window)
    if window is not None and window * SFREQ != module.wiring.n_times:
        raise EvenbandError(
            f"This decoder takes windows of {module.wiring.n_times / SFREQ:g} s, not {window:g}. "
            "Leave `window` out."
        )
    return module.wiring.n_times


def _metadata(module: Encoder | Decoder, montage: Montage, n_times: int) -> KeyValues:
    metadata = {
        "evenband": __version__,
        "ch_names": montage.ch_names,
        "sfreq": SFREQ,
        "unit": "uV",
        "window": n_times / SFREQ,
    }
    if not isinstance(module, Decoder):
        return metadata | {"preprocessing": {"band": module.contract.band}}
    keys, task = (*Preprocessing.model_fields, "reject", "offset"), module.spec.task.given()
    preprocessing = {key: task[key] for key in keys if key in task}
    return metadata | {
        "preprocessing": preprocessing,
        "classes": module.classes,
        "score": module.score,
        "live": _live(module.spec.task, n_times),
    }


def _live(task: Task, n_times: int) -> KeyValues:
    """How to make `signal` from an amplifier's samples, as `Stream` does."""
    band_pass = task.filter()
    reference = task.reference if isinstance(task.reference, list) else []
    steps = [
        "Take the channels `ch_names` in that order, in microvolts.",
        *["Subtract from each the mean of the channels `reference`."] * bool(reference),
        "Keep the window and the `n_past` samples before it, resampled to `sfreq`. After a marker, "
        "the window begins `offset` seconds later.",
        "Take away each channel's mean. Mirror the signal at both ends, and convolve it with the "
        "symmetric `filter`, centre on centre.",
        "The last `n_times` samples are `signal`. The graph does all the rest.",
    ]
    return {
        "steps": steps,
        "reference": reference,
        "offset": task.offset,
        "n_past": round(past_seconds(band_pass) * SFREQ),
        "n_times": n_times,
        "filter": [float(f"{tap:.7g}") for tap in band_pass.kernel],
    }


def _noise(n_windows: int, shape: tuple[int, int]) -> Tensor:
    values = np.random.default_rng(n_windows).normal(0, _TYPICAL_MICROVOLTS, (n_windows, *shape))
    return torch.from_numpy(values).float()


def _converted(graph: _ForOneCap, shape: tuple[int, int]) -> Any:
    example = _noise(2, shape)
    with torch.no_grad(), _quietly():
        graph(example)  # fills the caches, which must not be left holding a tracer's tensors
        try:
            program = torch.onnx.export(
                graph,
                (example,),
                input_names=["signal"],
                output_names=[graph.output],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise _not_exported(cause) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto


def _check_agreement(content: bytes, graph: _ForOneCap, shape: tuple[int, int]) -> None:
    import onnxruntime

    signal = _noise(3, shape)
    with torch.no_grad():
        expected = graph(signal).numpy()
    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        (found,) = session.run(None, {"signal": signal.numpy()})
    except Exception as error:  # onnxruntime's errors share no base class
        raise _not_exported(str(error).partition("\n")[0]) from error
    difference = np.abs(found - expected).max()
    if not difference <= _TOLERANCE * max(1, np.abs(expected).max()):
        raise _not_exported(f"onnxruntime's output differs from torch's by {difference:.2g}")


def _not_exported(cause: str) -> EvenbandError:
    return EvenbandError(
        f"This model cannot be exported to ONNX ({cause[:300]}). "
        "Use `predict`, `embed` or `evenband.load` instead."
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on torch's own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
