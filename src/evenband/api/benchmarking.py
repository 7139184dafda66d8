"""`benchmark`: a suite of models, tasks and seeds, to the tables and plots of a paper."""

import json
import os
from itertools import chain
from pathlib import Path
from typing import Any

from evenband.data.opening import DataLike
from evenband.experiment.job import ConfigLike, Job, PathLike, tables_of
from evenband.experiment.models import inputs
from evenband.progress import say
from evenband.report.suite import SUITE_FILES, summary, warnings, write_suite_report
from evenband.storage import write_json
from evenband.storage.folder import OutputFolder
from evenband.suites.cells import CELLS, Cells, Planner
from evenband.suites.findings import audited, curves, described, findings, scored
from evenband.suites.suite import Suite
from evenband.text import listed
from evenband.training.recipes import merged
from evenband.version import versions

BENCHMARK = "benchmark.json"


def benchmark(
    suite: PathLike,
    /,
    *,
    out: PathLike,
    data: DataLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    config: ConfigLike = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run a suite of models, tasks and seeds, and write its tables and plots.

    Parameters
    ----------
    suite : str or Path
        The suite's TOML file.
    out : str or Path
        The folder for the results. What it holds already is not computed again.
    data : str, Path or a list of them, optional
        Tasks to use in place of the suite's own.
    steps, config
        As for `evaluate`. They override the suite's settings, except those that it sweeps.
    seed, device, precision, overwrite
        As for `evaluate`.

    Returns
    -------
    dict
        The content of `benchmark.json`, with "results", "ranking" and "comparisons".

    Examples
    --------
    >>> evenband.benchmark("suite.toml", out="benchmark")["ranking"]
    """
    plan = Suite.read(Path(suite).expanduser())
    overrides = tables_of(config)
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
    # Each cell's name says what it holds, so an edited suite may go on in the same folder.
    request = {"command": "benchmark", "suite": plan.path.stem, "seed": seed}
    everything = [*main, *chain.from_iterable(swept)]
    reads = (path for entry in everything for path in inputs(entry.corpus, [entry.model]))
    files = (BENCHMARK, *SUITE_FILES)
    with OutputFolder.open(out, request, files, overwrite, reads, memos=CELLS) as output:
        cells = Cells(output, [seed + offset for offset in plan.offsets])
        cells.score(scored(plan, everything))
        cells.audit(audited(plan, everything))
        content = {
            "title": plan.title,
            "description": plan.description,
            "metric": plan.metric,
            "models": plan.names,
            "tasks": [described(entry) for entry in main[: len(tasks)]],
            **findings(plan, main, cells),
            "sweeps": [curves(plan, *pair, cells) for pair in zip(plan.sweeps, swept, strict=True)],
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
        output.write(BENCHMARK, write_json, content)
        with output.writing(*SUITE_FILES) as folder:
            write_suite_report(folder, content)
    return content
