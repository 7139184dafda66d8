"""A pretraining step beside the plain version's, the loss in bf16 beside fp32's, and memory.

    python benchmarks/pretrain.py [step] [shapes] [curve] [memory]

The speed-up is over the quicker of the plain version and the same under `torch.compile`.
The data is simulated. A step includes reading its windows, the targets, clipping and AdamW. Each
figure comes from a process of its own, so that neither side gains from the other's allocator.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from plain import PlainEvenband, PlainFame

from evenband.api.data import prepare, simulate
from evenband.data.opening import open_corpora
from evenband.training.pretraining import Pretraining
from evenband.training.recipes import make_recipe
from evenband.training.runtime import CPU, Runtime, has_native_bf16


class Shape(NamedTuple):
    model: str
    windows: int
    channels: int
    seconds: int

    def __str__(self) -> str:
        return f"{self.model}, {self.windows} x {self.channels} channels x {self.seconds} s"


HEADLINE = [
    Shape("fame-50m", 8, 19, 10),
    Shape("fame-tiny", 24, 19, 4),
    Shape("evenband-tiny", 16, 19, 4),
]
OTHERS = [
    Shape(model, *shape)
    for model in ("fame-50m", "evenband-tiny")
    for shape in [(32, 4, 1), (4, 4, 30), (2, 64, 4), (1, 128, 10)]
]
BASELINES = {"plain": None, "plain, compiled": "default"}
MAX_STEPS, SECONDS_PER_FIGURE = 40, 3
CURVE_STEPS = 200


@cache
def cohort(folder: Path, channels: int, subjects: int = 2, minutes: float = 4) -> Path:
    """A prepared corpus. With two subjects it has one montage, and with more it has two."""
    folder /= f"{channels}-{subjects}-{minutes}"
    task = simulate(
        folder / "edf", subjects=subjects, minutes=minutes, channels=channels, sfreq=200
    )
    prepare(task, out=folder / "corpus", jobs=1)
    return folder / "corpus"


def planned(shape: Shape, data: list[Path], runtime: Runtime, **tables: Any) -> Pretraining:
    training = {"steps": 10_000, "batch_size": shape.windows} | tables.pop("training", {})
    recipe = make_recipe(shape.model, {"window": shape.seconds, "training": training, **tables})
    corpora = open_corpora(data)
    run = Pretraining(
        recipe, corpora, [np.ones(len(c.recordings), bool) for c in corpora], runtime, 0
    )
    run.measure_statistics()
    return run


def plain_steps(run: Pretraining, compiled: str | None = None) -> Iterator[dict[str, float]]:
    """The usual loop over the same batches, in `run`'s precision. `compiled` is a mode."""
    runtime, objective = run.runtime, run.objective
    plain = PlainEvenband if objective.kind == "evenband" else PlainFame
    model = plain(objective, run.tiles.montages[0].ch_names).to(runtime.device).train()
    del objective.encoder, run.optimizer  # only its targets are still needed
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    if compiled:
        getattr(model, "encoder", model).compile(mode=compiled)
    # As a DataLoader's workers would have them ready.
    batches = [runtime.staged(run.tiles.batch(run.shuffler(step))[0].signal) for step in range(4)]
    for signal in cycle(batches):
        with runtime.autocast():
            loss = model(runtime.moved(signal))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        yield {"loss": loss.item()}


def timed(steps: Iterator[Any], n_warm: int = 1, clock: Callable = time.perf_counter) -> float:
    """The median seconds of a step."""
    list(islice(steps, n_warm))
    marks = [clock()]
    for _ in islice(steps, MAX_STEPS):
        marks.append(clock())
        if len(marks) > 2 and marks[-1] - marks[0] > SECONDS_PER_FIGURE:
            break
    return float(np.median(np.diff(marks)))


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def step_cost(shape: Shape, data: Path, version: str, clock: Callable) -> tuple[float, float]:
    if version in BASELINES:
        steps = plain_steps(planned(shape, [data], Runtime.choose("cpu")), BASELINES[version])
    else:
        steps = planned(shape, [data], Runtime.choose("cpu", version)).steps()
    return timed(steps, clock=clock), peak_megabytes()


def curve(data: Path, precision: str, n_steps: int) -> np.ndarray:
    run = planned(
        HEADLINE[1], [data], Runtime.choose("cpu", precision), training={"steps": n_steps}
    )
    return np.array([record["loss"] for record in run.steps()])


def memory_after_steps(data: Path) -> tuple[float, float]:
    run = planned(HEADLINE[1], [data], Runtime.choose("cpu"), training={"steps": 50})
    list(run.steps())
    return len(run.tiles) * run.recipe.window / 3600, peak_megabytes()


def apart(function: Callable, *arguments: Any) -> Any:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["evenband.training.pretraining", "torch._dynamo"])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(function, *arguments).result()


def print_steps(shapes: list[Shape], folder: Path, clock: Callable) -> None:
    versions = [*BASELINES, "fp32"] + ["bf16"] * has_native_bf16(CPU.device)
    print("\n| step | version | seconds | speed-up | peak MB |\n|---|---|---|---|---|")
    for shape in shapes:
        data = cohort(folder, shape.channels)
        costs = {version: apart(step_cost, shape, data, version, clock) for version in versions}
        for version, (seconds, peak) in costs.items():
            ratio = min(costs[name][0] for name in BASELINES) / seconds
            print(
                f"| {shape} | {version} | {seconds:.3f} | {ratio:.2f}x | {peak:.0f} |", flush=True
            )


def print_curve(folder: Path) -> None:
    data = cohort(folder, 19, subjects=12)
    exact, fast = (apart(curve, data, precision, CURVE_STEPS) for precision in ("fp32", "bf16"))
    gaps = np.abs(fast / exact - 1)
    print(f"\n| fame-tiny, {CURVE_STEPS} steps | fp32 | bf16 |\n|---|---|---|")
    print(f"| first loss | {exact[0]:.4f} | {fast[0]:.4f} |")
    print(f"| mean of the last 20 | {exact[-20:].mean():.4f} | {fast[-20:].mean():.4f} |")
    print(f"| gap to fp32 at the worst step (mean) | | {gaps.max():.2%} ({gaps.mean():.2%}) |")


def print_memory(folder: Path) -> None:
    print("\n| hours in the corpus | peak MB, 50 steps of fame-tiny |\n|---|---|")
    for minutes in (30, 300):
        hours, peak = apart(memory_after_steps, cohort(folder, 19, minutes=minutes))
        print(f"| {hours:.1f} | {peak:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=["step", "shapes", "curve", "memory"])
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    processor = torch.cpu.get_capabilities().get("cpu_name")
    print(f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = {
            "step": lambda: print_steps(HEADLINE, folder, clock),
            "shapes": lambda: print_steps(OTHERS, folder, clock),
            "curve": lambda: print_curve(folder),
            "memory": lambda: print_memory(folder),
        }
        for table in arguments.tables:
            tables[table]()


if __name__ == "__main__":
    main()
