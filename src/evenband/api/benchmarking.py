"""`benchmark`: a suite of models, tasks and seeds, to the tables and plots of a paper."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evenband.api.job import ConfigLike, Job, PathLike
from evenband.api.model_kinds import inputs
from evenband.api.suites import statistics
from evenband.api.suites.cells import CELL_FILES, Cells, Entry, Planner
from evenband.api.suites.pooling import OnPool
from evenband.api.suites.suite import Suite, Sweep
from evenband.evaluation.metrics import SCALARS, chance
from evenband.progress import say
from evenband.report.suite import SUITE_FILES, summary, warnings, write_suite_report
from evenband.storage import claim_folder, read_toml, write_json
from evenband.text import listed
from evenband.training.recipes import merged
from evenband.version import versions

BENCHMARK = "benchmark.json"
BENCHMARK_FILES = (BENCHMARK, *CELL_FILES, *SUITE_FILES)
_OF_A_POINT = (
    *("model", "task", *SCALARS, "ci", "sd", "overlap"),
    *("parameters", "flops", "n_labelled", "pretraining_hours", "cells"),
)


def benchmark(
    suite: PathLike,
    /,
    *,
    out: PathLike,
    data: Any = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run the TOML file `suite` into `out`, and return `benchmark.json`'s content.

    `data` replaces the suite's tasks. `steps` and `config` override its settings, except those
    that it sweeps. Cells that `out` holds already are not computed again.
    """
    plan = Suite.read(Path(suite).expanduser())
    overrides = read_toml(Path(config)) if isinstance(config, str | os.PathLike) else config or {}
    if steps is not None:
        overrides = merged(overrides, {"training": {"steps": steps}})
    job, tasks = Job.make(seed, device, precision, None), plan.named_tasks(data)
    if unused := plan.for_task.keys() - {task.name for task in tasks}:
        say(f"No task is called {listed(sorted(unused))}, so its [for_task] settings are unused.")

    planner = Planner(plan, tasks, job, overrides)
    main = [entry for name in plan.names for entry in planner.entries(name)]
    swept = [
        [
            entry
            for name in sweep.models or plan.names
            for point, value in zip(sweep.names, sweep.values, strict=True)
            for entry in planner.entries(name, point, sweep.changes(value))
        ]
        for sweep in plan.sweeps
    ]
    folder = Path(out).expanduser()
    # Each cell's name says what it holds, so an edited suite may go on in the same folder.
    request = {"command": "benchmark", "suite": plan.path.stem, "seed": seed}
    cells = Cells(folder, [seed + offset for offset in plan.offsets])
    everything = [*main, *(entry for entries in swept for entry in entries)]
    reads = (path for entry in everything for path in inputs(entry.corpus, [entry.model]))
    claim_folder(folder, request, BENCHMARK_FILES, overwrite, reads)
    cells.score(_scored(plan, everything))
    cells.audit(_audited(plan, everything))

    content = {
        "title": plan.title,
        "description": plan.description,
        "metric": plan.metric,
        "models": plan.names,
        "tasks": [_described(entry) for entry in main[: len(tasks)]],
        **_findings(plan, main, cells),
        "sweeps": [_curves(plan, *pair, cells) for pair in zip(plan.sweeps, swept, strict=True)],
        "config": merged(plan.settings, overrides),
        "variants": plan.variants,
        "for_task": plan.for_task,
        "seed": seed,
        "seeds": cells.seeds,
        "device": job.runtime.device.type,
        "precision": job.runtime.precision,
        "versions": versions(),
    }
    content = json.loads(json.dumps(content, default=os.fspath))
    content |= {"summary": summary(content), "warnings": warnings(content)}
    write_json(folder / BENCHMARK, content)
    write_suite_report(folder, content)
    return content


def _scored(plan: Suite, entries: Sequence[Entry]) -> Sequence[Entry]:
    return entries if plan.score else []


def _audited(plan: Suite, entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if plan.audits and entry.model.role in ("encoder", "twin")]


def _described(entry: Entry) -> dict[str, Any]:
    summary = entry.corpus.summary()
    keys = ("fingerprint", "n_recordings", "n_subjects", "hours", "channels", "simulated")
    task = {"name": entry.task, **{key: summary[key] for key in keys}}
    if trial := entry.trial:
        table, classes = trial.windows.table, trial.windows.classes
        tested = [row for fold in trial.folds for row in fold.rows(table, "test")]
        guess = chance(table["label"].iloc[tested], classes)
        task |= {"classes": classes, "unit": trial.folds[0].unit, "n_folds": len(trial.folds)}
        task |= {"n_windows": len(tested), "chance": {key: guess[key] for key in SCALARS}}
    return task | {"task": entry.job.record(entry.corpus)["task"]}


def _result(entry: Entry, cells: Cells) -> dict[str, Any]:
    assert entry.trial is not None
    runs, model = cells.predictions(entry), entry.model
    hours = [model.hours(seed) for seed in cells.seeds] if isinstance(model, OnPool) else []
    return {
        **entry.trial.result(model, runs),
        **runs[0].attrs["size"],
        "model": entry.name,
        "task": entry.task,
        "pretraining_hours": sum(hours) / len(hours) if hours else None,
        "recipe": model.recipe.model_dump(mode="json") if isinstance(model, OnPool) else None,
        "cells": [entry.score_file(seed) for seed in cells.seeds],
    }


def _findings(plan: Suite, entries: Sequence[Entry], cells: Cells) -> dict[str, Any]:
    results = [_result(entry, cells) for entry in _scored(plan, entries)]
    scores = {(r["model"], r["task"]): r["balanced_accuracy"] for r in results}
    comparisons = []
    for first, second in plan.pairs if plan.score else []:
        ours, theirs = ([e for e in entries if e.name == name] for name in (first, second))
        by_task = [
            {
                "task": one.task,
                "difference": scores[first, one.task] - scores[second, one.task],
                "ci": statistics.paired_interval(cells.predictions(one), cells.predictions(other)),
            }
            for one, other in zip(ours, theirs, strict=True)
        ]
        overall = statistics.over_tasks([task["difference"] for task in by_task])
        comparisons.append({"model": first, "against": second, **overall, "tasks": by_task})
    audits = [audit for entry in _audited(plan, entries) for audit in cells.audits(entry)]
    bias = statistics.bias_over_seeds(audits)
    return {
        "results": results,
        "ranking": statistics.ranking(results, plan.metric) if results else [],
        "comparisons": comparisons,
        "audits": audits,
        "bias": bias,
        "correlations": statistics.correlations(bias, results, plan.metric, plan.without),
    }


def _curves(plan: Suite, sweep: Sweep, entries: Sequence[Entry], cells: Cells) -> dict[str, Any]:
    results = []
    for entry in _scored(plan, entries):
        result = _result(entry, cells)
        results.append({"point": entry.point} | {key: result.get(key) for key in _OF_A_POINT})
    audited = _audited(plan, entries)
    n_encoders = len({(entry.name, entry.task, entry.audit_file(0)) for entry in audited})
    changes_encoders = n_encoders * len(sweep.values) > len(audited)
    bias = [
        {"point": entry.point} | row
        for entry in (audited if changes_encoders or not plan.score else [])
        for row in statistics.bias_over_seeds(cells.audits(entry))
    ]
    return {
        "title": sweep.title or sweep.key,
        "key": sweep.key,
        "values": sweep.values,
        "points": sweep.names,
        "results": results,
        "bias": bias,
    }
