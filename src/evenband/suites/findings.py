"""From a suite's cells to `benchmark.json`."""

from collections.abc import Sequence
from typing import Any

from evenband.suites import statistics
from evenband.suites.cells import Cells, Entry
from evenband.suites.headlines import figures, headlined
from evenband.suites.pooling import OnPool
from evenband.suites.suite import Suite, Sweep

_OF_A_POINT = (
    *("model", "task", "overlap"),
    *("parameters", "flops", "n_labelled", "pretraining_hours", "cells"),
)


def scored(plan: Suite, entries: Sequence[Entry]) -> Sequence[Entry]:
    return entries if plan.score else []


def audited(plan: Suite, entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if plan.audits and entry.model.role in ("encoder", "twin")]


def described(entry: Entry) -> dict[str, object]:
    summary = entry.corpus.summary()
    keys = ("fingerprint", "n_recordings", "n_subjects", "hours", "channels", "simulated")
    task = {"name": entry.task, **{key: summary[key] for key in keys}}
    if study := entry.study:
        guess, folds = study.chance(), study.folds
        task |= {"classes": study.windows.classes, "unit": folds[0].unit, "n_folds": len(folds)}
        task["confounds"] = [confound.content() for confound in study.confounds]
        task["restrictions"] = study.restrictions
        task |= {
            "n_windows": guess.n_windows,
            "chance": figures(guess.content()),
        }
    return task | {"task": entry.job.record(entry.corpus).task}


def _result(entry: Entry, cells: Cells) -> dict[str, Any]:
    assert entry.study is not None
    runs, model = cells.predictions(entry), next(iter(entry.model.sources), None)
    hours = [model.hours(seed) for seed in cells.seeds] if isinstance(model, OnPool) else []
    return {
        **entry.study.row(entry.model, runs).content(),
        **{key: getattr(runs[0].notes, key) for key in ("parameters", "flops", "n_labelled")},
        "model": entry.name,
        "task": entry.task,
        "pretraining_hours": sum(hours) / len(hours) if hours else None,
        "recipe": model.recipe.model_dump(mode="json") if isinstance(model, OnPool) else None,
        "cells": cells.files(entry),
    }


def findings(plan: Suite, entries: Sequence[Entry], cells: Cells) -> dict[str, object]:
    results = [_result(entry, cells) for entry in scored(plan, entries)]
    scores = {(r["model"], r["task"]): headlined(r)["score"] for r in results}
    shown = [headlined(result, plan.metric) for result in results]
    comparisons = []
    for first, second in plan.pairs if plan.score else []:
        ours, theirs = ([e for e in entries if e.name == name] for name in (first, second))
        by_task = [
            {
                "task": one.task,
                "difference": scores[first, one.task] - scores[second, one.task],
                "ci": statistics.paired_interval(
                    *([run.table for run in cells.predictions(e)] for e in (one, other))
                ),
            }
            for one, other in zip(ours, theirs, strict=True)
        ]
        overall = statistics.over_tasks([task["difference"] for task in by_task])
        comparisons.append({"model": first, "against": second, **overall, "tasks": by_task})
    audits = [audit for entry in audited(plan, entries) for audit in cells.audits(entry)]
    bias = statistics.bias_over_seeds(audits)
    return {
        "results": results,
        "ranking": statistics.ranking(shown, "score") if results else [],
        "comparisons": comparisons,
        "audits": audits,
        "bias": bias,
        "correlations": statistics.correlations(bias, shown, "score", plan.without),
    }


def curves(plan: Suite, sweep: Sweep, entries: Sequence[Entry], cells: Cells) -> dict[str, object]:
    results = []
    for entry in scored(plan, entries):
        result = _result(entry, cells)
        results.append(
            {"point": entry.point} | {key: result.get(key) for key in _OF_A_POINT} | figures(result)
        )
    of_encoders = audited(plan, entries)
    n_encoders = len({(entry.name, entry.task, entry.audit_key(0)) for entry in of_encoders})
    changes_encoders = n_encoders * len(sweep.values) > len(of_encoders)
    bias = [
        {"point": entry.point} | row
        for entry in (of_encoders if changes_encoders or not plan.score else [])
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
