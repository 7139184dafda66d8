"""The time that one 4 s window takes through a loaded tiny decoder, by each interface.

    python benchmarks/predict.py [--channels 19]

The data is simulated and the encoder is untrained, which changes no cost.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from plain import PlainEncoder

import evenband

RAW_SFREQ = 500
REPEATS = 300


def milliseconds(work: Callable[[], object]) -> np.ndarray:
    """The median and the 99th percentile."""
    times = []
    for _ in range(20 + REPEATS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * np.percentile(times[20:], [50, 99])


def interfaces(folder: Path, n_channels: int) -> dict[str, Callable[[], object]]:
    task = evenband.simulate(folder / "edf", subjects=2, minutes=1, channels=n_channels)
    evenband.fit(task, "random:fame-tiny", out=folder / "decoder")
    config = {"auto": {"models": ["random:evenband-tiny", "bandpower", "spectrum", "riemann"]}}
    evenband.fit(task, "auto", out=folder / "auto", config=config)
    evenband.fit(task, "random:evenband-tiny", out=folder / "own")
    own, auto = evenband.load(folder / "own"), evenband.load(folder / "auto")
    members = ", ".join(auto.embedder.names)
    decoder, windows = evenband.load(folder / "decoder"), evenband.load_windows(task)
    X, names = windows.X[:1], windows.ch_names
    raw = np.random.default_rng(0).normal(0, 20, (1, n_channels, 4 * RAW_SFREQ))
    signal, plain = torch.from_numpy(X), PlainEncoder.like(decoder.encoder, names).eval()
    ready, filtering = (
        evenband.EEGClassifier.from_decoder(decoder, sfreq=sfreq, ch_names=names, device="cpu")
        for sfreq in (200, RAW_SFREQ)
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    graph = evenband.export(decoder, out=folder / "decoder.onnx")
    session = onnxruntime.InferenceSession(graph, options)
    return {
        "nn.TransformerEncoder alone, no head": lambda: plain(signal),
        "evenband.load": lambda: decoder(signal, names),
        "EEGClassifier, preprocessed": lambda: ready.predict_proba(X),
        f"EEGClassifier, raw at {RAW_SFREQ} Hz": lambda: filtering.predict_proba(raw),
        "onnxruntime": lambda: session.run(None, {"signal": X}),
        "evenband.load, evenband-tiny": lambda: own(signal, names),
        f"evenband.load, auto ({members})": lambda: auto(signal, names),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=19)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        calls = interfaces(Path(folder), args.channels)
    with torch.no_grad():
        times = {name: milliseconds(call) for name, call in calls.items()}
    baseline = next(iter(times.values()))[0]
    print(f"One window of {args.channels} channels x 4 s, {torch.get_num_threads()} threads\n")
    print("| | median, ms | 99th percentile, ms | time against plain |\n|---|---|---|---|")
    for name, (median, slow) in times.items():
        print(f"| {name} | {median:.2f} | {slow:.2f} | {median / baseline:.2f}x |")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\nPeak memory, fitting and export included: {peak:.0f} MB")


if __name__ == "__main__":
    main()
