"""A suite's tables: each as it is read, and as the plain numbers of its CSV file."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from evenband.report.page import Cell, Table, number, span
from evenband.report.scores import mean_and_sd
from evenband.report.verdict import MARKS, mark
from evenband.results.scores import OVERLAP_MEANINGS, Overlap, worst
from evenband.suites.headlines import EVERY_METRIC, Record, title
from evenband.text import listed

Row = list[str | Cell]

BIAS_METRICS = {"b_low": "B_low", "i_freq": "I_freq", "s_10": "S_10", "recovered_mean": "Recovered"}


class Sheet(NamedTuple):
    table: Table
    records: Sequence[Record]


def scores(content: Record) -> Sheet:
    """Models by tasks, with whichever are more going down the page."""
    metric, tasks = "score", content["tasks"]
    results = {(result["model"], result["task"]): result for result in content["results"]}
    best = {t["name"]: max(_merit(results[m, t["name"]]) for m in content["models"]) for t in tasks}
    several = len(tasks) > 1
    rows: list[Row] = [["Model", *best, *["Mean", "Wins", "Mean rank"] * several]]
    records = []
    for place in content["ranking"]:
        own = [results[place["model"], task] for task in best]
        cells = [
            Cell(_score(result, metric), strong=best[result["task"]] - _merit(result) < 1e-10)
            for result in own
        ]
        overall = [number(place["mean"]), str(place["wins"]), number(place["mean_rank"], 2)]
        rows.append([place["model"], *cells, *overall * several])
        records += [
            _plain(result, [result["metric"]]) | {key: place[key] for key in ("wins", "mean_rank")}
            for result in own
        ]
    levels = [task["chance"][metric] for task in tasks]
    overall = [number(sum(levels) / len(levels)), "–", "–"]
    rows.append(["chance", *map(number, levels), *overall * several])
    if len(tasks) > len(rows):
        rows = [list(column) for column in zip(*rows, strict=True)]
        rows[0][0] = "Task"
    caption = f"{title(content)}{_spread(content)}. The best on each task is bold."
    return Sheet(_table(rows, caption, content["results"]), records)


def metrics(content: Record) -> Sheet:
    order = [task["name"] for task in content["tasks"]]
    results = sorted(content["results"], key=lambda result: order.index(result["task"]))
    shown = [metric for metric in EVERY_METRIC if any(metric in result for result in results)]
    rows: list[Row] = [
        [
            "Task",
            "Model",
            *(EVERY_METRIC[metric].title for metric in shown),
            f"{title(content, is_asked=False)}, 95% interval",
        ]
    ]
    rows += [
        [r["task"], marked(r), *(_mean_and_sd(r, metric) for metric in shown), span(r["ci"])]
        for r in results
    ]
    records = [_plain(result, shown) | {"mode": result["mode"]} for result in results]
    return Sheet(_table(rows, f"Every metric{_spread(content)}.", results), records)


def differences(content: Record) -> Sheet:
    states = {(r["model"], r["task"]): r["overlap"] for r in content["results"]}
    rows: list[Row] = [["Model", "Against", "Task", "Difference", "95% interval"]]
    records = []
    for pair in content["comparisons"]:
        names = {key: pair[key] for key in ("model", "against")}
        lines = [
            task | {"overlap": worst(states[name, task["task"]] for name in names.values())}
            for task in pair["tasks"]
        ]
        if len(lines) > 1:
            name = f"mean (ahead on {pair['wins']} of {len(lines)})"
            lines.append({**pair, "task": name, "overlap": worst(x["overlap"] for x in lines)})
        for line in lines:
            shown = number(line["difference"], signed=True) + _mark(line)
            cell = Cell(shown, strong=excludes_zero(line["ci"]))
            rows.append([*names.values(), line["task"], cell, span(line["ci"], signed=True)])
            records.append(
                names | {key: line[key] for key in ("task", "difference", "overlap")} | _ends(line)
            )
    caption = (
        f"Differences in {title(content, is_asked=False, starts=False)}, paired on the same test "
        "data; bold where the interval excludes zero. A mean's interval is over tasks."
    )
    return Sheet(_table(rows, caption, records), records)


def sweep(content: Record, curve: Record) -> Sheet:
    metric, lines = "score", dict[tuple[str, str], Row]()
    for result in curve["results"]:
        lines.setdefault((result["task"], result["model"]), []).append(_score(result, metric))
    order = [task["name"] for task in content["tasks"]]
    rows: list[Row] = [["Task", "Model", *curve["points"]]]
    rows += [[*key, *lines[key]] for key in sorted(lines, key=lambda key: order.index(key[0]))]
    sizes = ("n_labelled", "pretraining_hours", "parameters", "flops")
    records = [
        {"sweep": curve["title"], "value": result["point"]}
        | _plain(result, [name for name in EVERY_METRIC if name in result])
        | {key: result[key] for key in sizes}
        for result in curve["results"]
    ]
    caption = f"{title(content)} for each value of {curve['key']}{_spread(content)}."
    return Sheet(_table(rows, caption, curve["results"]), records)


def costs(content: Record) -> Sheet:
    keys = ("model", "task", "parameters", "flops", "pretraining_hours")
    records = [{key: r[key] for key in keys} for r in content["results"] if r["parameters"]]
    rows: list[Row] = [["Model", "Task", "Parameters (M)", "MFLOPs", "Pretraining data (hours)"]]
    rows += [
        [
            *(record["model"], record["task"]),
            *(number(record["parameters"] / 1e6), number(record["flops"] / 1e6, 1)),
            number(record["pretraining_hours"], 2),
        ]
        for record in records
    ]
    caption = (
        "The encoder alone. FLOPs are those of its matrix products and convolutions for one "
        "window, at two a multiply-add, up to the layer that is read."
    )
    return Sheet(_table(rows, caption), records)


def bias(content: Record, found: Sequence[Record], curve: Record | None = None) -> Sheet:
    def cell(row: Record, metric: str) -> str:
        decimals = 2 if metric == "recovered_mean" else 0
        sd = row["sd"] and row["sd"][metric]
        return number(row[metric], decimals) + ("" if sd is None else f" ± {number(sd, decimals)}")

    names = {"task": "Task", "model": "Model", "readout": "Read-out", "target": "Target"}
    if curve:
        names["point"] = curve["key"]
    rows: list[Row] = [[*names.values(), *BIAS_METRICS.values()]]
    rows += [
        [
            *(marked(row) if key == "model" else row[key] for key in names),
            *(cell(row, metric) for metric in BIAS_METRICS),
        ]
        for row in found
    ]
    records = [
        ({"sweep": curve["title"], "value": row["point"]} if curve else {})
        | {key: row[key] for key in ("readout", "target")}
        | _plain(row, list(BIAS_METRICS))
        for row in found
    ]
    caption = f"Frequency bias{_spread(content)}. A dash means that some seed gave no verdict."
    return Sheet(_table(rows, caption, found), records)


def correlations(content: Record) -> Sheet:
    lines: dict[tuple[str, ...], Row] = {}
    for found in content["correlations"]:
        models = f"without {listed(found['without'], 2)}" if found["without"] else "all"
        key = (found["task"], found["readout"], found["target"], models)
        interval = f"({span(found['ci'], 2)})" if found["ci"] else ""
        text = f"{number(found['r'], 2, signed=True)}, n = {found['n']}\n{interval}"
        cell = Cell(text, excludes_zero(found["ci"]), 0.4 * (found["r"] or 0))
        lines.setdefault(key, []).append(cell)
    rows: list[Row] = [["Task", "Read-out", "Target", "Models", *BIAS_METRICS.values()]]
    rows += [[*key, *cells] for key, cells in lines.items()]
    records = [
        {key: found[key] for key in ("task", "readout", "target", "metric", "n", "r")}
        | _ends(found)
        | {"without": "; ".join(found["without"])}
        | {"overlap": _has_overlap(content, found)}
        for found in content["correlations"]
    ]
    for row, record in zip(rows[1:], records[:: len(BIAS_METRICS)], strict=True):
        row[3] = f"{row[3]}{_mark(record)}"
    caption = (
        f"Pearson's r between each metric and {title(content, starts=False)}, "
        "over n models, with its 95% interval; bold where that excludes zero."
    )
    return Sheet(_table(rows, caption, records), records)


def excludes_zero(interval: Sequence[float] | None) -> bool:
    return interval is not None and (interval[0] > 0 or interval[1] < 0)


def _has_overlap(content: Record, correlation: Record) -> Overlap:
    return worst(
        row["overlap"]
        for row in (*content["results"], *content["bias"])
        if row["task"] == correlation["task"] and row["model"] not in correlation["without"]
    )


def _table(rows: Sequence[Row], caption: str, shown: Sequence[Record] = ()) -> Table:
    for state, meaning in OVERLAP_MEANINGS.items():
        if any(record["overlap"] == state for record in shown):
            caption += f" {MARKS[state]} {meaning}, so possibly inflated."
    return Table([str(name) for name in rows[0]], rows[1:], caption)


def _merit(result: Record) -> float:
    return result["sign"] * result["score"]


def _score(result: Record, metric: str) -> str:
    return _mean_and_sd(result, metric) + _mark(result)


def _mean_and_sd(result: Record, metric: str) -> str:
    return mean_and_sd(result.get(metric, math.nan), (result.get("sd") or {}).get(metric))


def marked(record: Record) -> str:
    return record["model"] + _mark(record)


def _mark(record: Record) -> str:
    return mark(record["overlap"])


def _spread(content: Record) -> str:
    n_seeds = len(content["seeds"])
    return f", mean ± standard deviation over {n_seeds} seeds" if n_seeds > 1 else ", one seed"


def _plain(result: Record, shown: Sequence[str]) -> dict[str, object]:
    record = {"model": result["model"], "task": result["task"]}
    for metric in shown:
        record |= {metric: result.get(metric), f"{metric}_sd": (result.get("sd") or {}).get(metric)}
        if metric in ("balanced_accuracy", "r2"):
            record |= _ends(result)
    return record | {"overlap": result["overlap"]}


def _ends(record: Record) -> dict[str, float | None]:
    return dict(zip(("ci_low", "ci_high"), record["ci"] or (None, None), strict=True))
