"""The checks and the benchmark of the CUDA path, on simulated data. Exits 1 if one fails.

    python benchmarks/gpu.py            a GPU with 40 GB or more; meant to take under 10 minutes
    python benchmarks/gpu.py --small    the same code on the CPU with toy sizes, to test the script

The speed targets are those for an H100. With two GPUs, DDP and FSDP2 are checked too.
"""

import argparse
import gc
import json
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pretrain import Shape, cohort, plain_steps, planned, timed
from torch._dynamo.utils import counters

from evenband.errors import EvenbandError
from evenband.training.pretraining import Pretraining
from evenband.training.resume import restore_state, save_state
from evenband.training.runtime import CPU, Runtime

Row = tuple[str, str, str, bool | None]
"""What, the figure, its target, and whether it is met; None where this machine cannot say."""

TINY = Shape("fame-tiny", 8, 19, 4)
TOY = {"width": 32, "layers": 2, "heads": 2}


@dataclass
class Checks:
    folder: Path
    runtime: Runtime
    small: bool
    n_processes: int

    def plan(self, shape: Shape, runtime: Runtime | None = None, **tables: Any) -> Pretraining:
        """Two montages for `TINY`, and one for the timed shapes, as the plain version needs."""
        if self.small:
            data = self.mixed() if shape == TINY else cohort(self.folder, 8, minutes=1)
            shape = shape._replace(windows=min(shape.windows, 8))
            tables["encoder"] = TOY | tables.get("encoder", {})
        else:
            data = self.mixed() if shape == TINY else cohort(self.folder, shape.channels, 2, 20)
        return planned(shape, [data], runtime or self.runtime, **tables)

    def mixed(self) -> Path:
        return cohort(self.folder, 19, subjects=3, minutes=1)

    def judged(self, is_met: bool) -> bool | None:
        return None if self.small else bool(is_met)

    def agreement(self) -> Iterator[Row]:
        tables = {"encoder": {"dropout": 0.0}, "training": {"steps": 20}}
        exact, ours = (
            np.array([record["loss"] for record in self.plan(TINY, runtime, **tables).steps()])
            for runtime in (CPU, self.runtime)
        )
        gap = np.abs(ours / exact - 1).max()
        yield "losses against the CPU's in fp32", f"{gap:.2%}", "under 2%", bool(gap < 0.02)

    def resuming(self) -> Iterator[Row]:
        training = {"steps": 8, "deterministic": True}
        first, second = (self.plan(TINY, training=training) for _ in range(2))
        for record in first.steps():
            if record["step"] == 4:
                save_state(self.folder, first.objective, first.optimizer, 4, self.runtime.processes)
        restore_state(self.folder, second.objective, second.optimizer)
        list(second.steps(4))
        pairs = zip(first.objective.parameters(), second.objective.parameters(), strict=True)
        gap = max((one - other).abs().max().item() for one, other in pairs)
        yield "weights after resuming, with dropout", f"{gap:.1e}", "identical", gap == 0

    def compiling(self) -> Iterator[Row]:
        if self.small:
            yield "graphs compiled for new montages", "not run", "0", None
            return
        run = self.plan(TINY, training={"steps": 30, "compile": True})
        steps = run.steps()
        next(steps)
        before = counters["stats"]["unique_graphs"]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                n_steps = len(list(steps))
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits = sum("called a synchronizing" in str(each.message) for each in caught) / n_steps
        added = counters["stats"]["unique_graphs"] - before
        is_compiled = all(block.compiled for block in run.objective.encoder.blocks)
        yield "blocks are compiled", str(is_compiled), "True", is_compiled
        yield "graphs compiled for new montages", str(added), "0", is_compiled and not added
        yield "waits for the GPU in a step", f"{waits:g}", "1, for the record", waits == 1

    def speed_of_50m(self) -> Iterator[Row]:
        for shape in (Shape("fame-50m", 8, 19, 10), Shape("fame-50m", 32, 64, 10)):
            plain = timed(plain_steps(self.plan(shape)), n_warm=3)
            compiled = None if self.small else "reduce-overhead"
            best = timed(plain_steps(self.plan(shape), compiled), n_warm=5)
            steps = self.plan(shape).steps()
            ours = timed(steps, n_warm=3)
            figure = f"{ours * 1e3:.1f} ms, {plain / ours:.2f}x"
            yield f"{shape}, against plain eager", figure, "2x", self.judged(plain >= 2 * ours)
            yield "against torch.compile", f"{best / ours:.2f}x", "1x", self.judged(best >= ours)
            records = list(islice(steps, 20))
            share = sum(r["waited"] for r in records) / sum(r["seconds"] for r in records)
            yield "time waiting for data", f"{share:.1%}", "under 3%", self.judged(share < 0.03)

    def speed_of_1b(self) -> Iterator[Row]:
        size, device = 128 if self.small else 8192, self.runtime.device
        dtype = torch.bfloat16 if self.runtime.precision == "bf16" else torch.float32
        matrix = torch.randn(size, size, dtype=dtype, device=device)
        products = ([m @ m for m in [matrix] * 20][-1][0, 0].item() for m in repeat(matrix))
        limit = 20 * 2 * size**3 / timed(products, n_warm=3)
        yield "matrix products", f"{limit / 1e12:.3g} TFLOP/s", "", None

        shape = Shape("fame-1b", 12, 64, 10)
        run = self.plan(shape)
        settings, n_tokens = (
            run.objective.encoder.settings,
            run.tiles.n_channels()[0] * shape.seconds,
        )
        per_token = settings.layers * (72 * settings.width**2 + 12 * settings.width * int(n_tokens))
        tokens_per_second = run.shuffler.batch_size * int(n_tokens) / timed(run.steps(), n_warm=3)
        share = tokens_per_second * per_token / limit
        figure = f"{tokens_per_second:,.0f} tokens/s, {share:.0%} of that rate"
        yield str(shape), figure, "65%", self.judged(share >= 0.65)
        if not self.small:
            yield "its peak memory", f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB", "", None

    def out_of_memory(self) -> Iterator[Row]:
        run = self.plan(TINY)
        run.objective.head.register_forward_hook(lambda _, __, output: output.new_empty(2**50))
        message = ""
        try:
            next(run.steps())
        except EvenbandError as error:
            message = str(error)
        is_named = "accumulate" in message
        yield "out of memory names the setting", str(is_named), "True", is_named

    def processes(self) -> Iterator[Row]:
        if self.n_processes < 2:
            yield "DDP and FSDP2 against one process", "not run", "under 0.1%", None
            return
        alone = self.launch("alone", 1)
        for name in ("DDP", "FSDP2"):
            gap = np.abs(self.launch(name, self.n_processes) / alone - 1).max()
            yield f"{name} against one process", f"{gap:.4%}", "under 0.1%", bool(gap < 1e-3)

    def launch(self, name: str, n_processes: int) -> np.ndarray:
        out, config = self.folder / name, self.folder / f"{name}.toml"
        shard = json.dumps(name == "FSDP2")
        config.write_text(f"[encoder]\ndropout = 0.0\n[training]\nshard = {shard}\n")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={n_processes}"]
        command += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
        command += ["-m", "evenband", "pretrain", str(self.mixed()), "--steps=10", f"--out={out}"]
        command += [f"--config={config}", "--precision=fp32", f"--device={self.runtime.device}"]
        subprocess.run(command, check=True, stdout=sys.stderr)
        lines = (out / "metrics.jsonl").read_text().splitlines()
        return np.array([json.loads(line)["loss"] for line in lines])


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--processes", type=int, default=min(2, torch.cuda.device_count()))
    arguments, started = parser.parse_args(argv), time.perf_counter()
    if not arguments.small and not torch.cuda.is_available():
        parser.error("there is no CUDA device. --small tests the script on the CPU.")
    runtime = Runtime.choose("cpu" if arguments.small else "cuda")
    device = "CPU, toy sizes: no figure here is a benchmark"
    print(f"{device if arguments.small else torch.cuda.get_device_name()}, {runtime.precision}\n")
    print("| check | found | target | |\n|---|---|---|---|")
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(Path(folder), runtime, arguments.small, arguments.processes)
        correctness = (checks.agreement, checks.resuming, checks.out_of_memory, checks.processes)
        for check in (*correctness, checks.compiling, checks.speed_of_50m, checks.speed_of_1b):
            # Each model gets the kernels that a run of its own would.
            torch.compiler.reset()
            gc.collect()
            torch.cuda.empty_cache()
            try:
                rows = list(check())
            except Exception as error:  # GPU time is scarce, so the other checks still run
                traceback.print_exc()
                rows = [(check.__name__, type(error).__name__, "no error", False)]
            for *cells, is_met in rows:
                verdicts.append(is_met)
                verdict = {True: "ok", False: "FAILED", None: ""}[is_met]
                print(f"| {' | '.join(cells)} | {verdict} |", flush=True)
    print(f"\nIt took {time.perf_counter() - started:.0f} s.")
    return int(False in verdicts)


if __name__ == "__main__":
    sys.exit(main())
