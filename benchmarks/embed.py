"""`embed` beside a plain transformer under autocast, and its peak memory on ten times the windows.

    python benchmarks/embed.py [--model fame-50m] [--channels 19] [--minutes 16] [--device auto]

The data is simulated and the weights are untrained, which changes no cost. Both sides have the
same weights and stop at the same layer. `embed` is timed whole: it opens the corpus, reads the
windows and writes Parquet. The plain model is handed its windows in memory.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from plain import PlainEncoder

import evenband
from evenband.training.runtime import Runtime

PLAIN_BATCH = 32


def best_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def speed(corpus: Path, args: argparse.Namespace) -> None:
    encoder = evenband.load(f"random:{args.model}", device=args.device)
    windows, out = evenband.load_windows(corpus), corpus.parent / "speed.parquet"
    runtime = Runtime.choose(args.device)
    plain = PlainEncoder.like(encoder, windows.ch_names).to(runtime.device).eval()

    @torch.no_grad()
    def run_plain(model: Callable[[torch.Tensor], torch.Tensor]) -> None:
        batches = torch.from_numpy(windows.X).split(PLAIN_BATCH)
        with runtime.autocast():
            for signal in batches:
                model(signal.to(runtime.device)).mean(1).cpu()

    baselines = {  # the first repeat pays for compiling
        name: best_seconds(partial(run_plain, model), max(2, args.repeats))
        for name, model in (("eager", plain), ("compiled", torch.compile(plain)))
    }
    baseline = min(baselines.values())
    print(f"{args.model}, {len(windows)} windows of {args.channels} channels x 4 s, ", end="")
    print(f"{runtime.device}, {torch.get_num_threads()} threads\n")
    print("| | windows/s | speed-up | median cosine to fp32, centred |\n|---|---|---|---|")
    for name, seconds in baselines.items():
        rate, ratio = len(windows) / seconds, baseline / seconds
        print(f"| plain, {name}, {runtime.precision} | {rate:.1f} | {ratio:.2f}x | |")
    vectors = {}
    for precision in dict.fromkeys(
        ("fp32", runtime.precision, *["int8"] * (runtime.device.type == "cpu"))
    ):
        keys = {"out": out, "precision": precision, "device": args.device, "overwrite": True}
        seconds = best_seconds(lambda k=keys: evenband.embed(corpus, encoder, **k), args.repeats)
        found = torch.from_numpy(np.stack(pd.read_parquet(out)["embedding"]))
        vectors[precision] = found - found.mean(0)
        cosine = torch.cosine_similarity(vectors[precision], vectors["fp32"]).median()
        rate, ratio = len(windows) / seconds, baseline / seconds
        print(f"| embed, {precision} | {rate:.1f} | {ratio:.2f}x | {cosine:.5f} |")


def peak_megabytes(corpus: Path, out: Path, stride: float) -> float:
    evenband.embed(
        corpus, "random:fame-tiny", out=out, pooling="flatten", stride=stride, overwrite=True
    )
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory(corpus: Path) -> None:
    print("fame-tiny, flattened, each in a fresh process\n")
    print("| format | stride, s | file, MB | peak memory, MB |\n|---|---|---|---|")
    for suffix in ("parquet", "npz"):
        for stride in (1.0, 0.1):
            out = corpus.parent / f"memory.{suffix}"
            with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
                peak = pool.submit(peak_megabytes, corpus, out, stride).result()
            print(f"| {suffix} | {stride} | {out.stat().st_size / 2**20:.0f} | {peak:.0f} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fame-50m")
    parser.add_argument("--channels", type=int, default=19)
    parser.add_argument("--minutes", type=float, default=16)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        task = evenband.simulate(folder / "edf", 2, args.minutes, args.channels)
        evenband.prepare(task, out=folder / "corpus")
        memory(folder / "corpus")
        speed(folder / "corpus", args)


if __name__ == "__main__":
    main()
