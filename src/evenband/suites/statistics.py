"""Ranks, paired differences and correlations over a suite's results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from evenband.bias.settings import TARGETS
from evenband.evaluation.scoring import as_headlined
from evenband.evaluation.uncertainty import paired_difference
from evenband.results.scores import worst
from evenband.suites.headlines import Record

BIAS_METRICS = ("b_low", "i_freq", "s_10", "recovered_mean")
_WINDOW = ["seed", "recording", "onset", "label"]


def ranking(results: Sequence[Record], metric: str) -> list[Record]:
    """Best first. Models that tie on a task share the win and take their mean rank."""
    rows = pd.DataFrame(results)
    rows["merit"] = rows[metric] * rows.get("sign", 1)
    merits = rows.pivot(index="task", columns="model", values="merit").round(10)
    ranks = merits.rank(axis=1, ascending=False).mean()
    wins = merits.eq(merits.max(axis=1), axis=0).sum()
    means = rows.groupby("model")[["merit", metric]].mean().round(10)
    table = means.rename(columns={metric: "mean"}).assign(wins=wins, mean_rank=ranks)
    table = table.sort_values(["mean_rank", "merit"], ascending=[True, False])
    return table.drop(columns="merit").reset_index().to_dict("records")


def paired_interval(
    first: Sequence[pd.DataFrame], second: Sequence[pd.DataFrame]
) -> list[float] | None:
    """Of the difference in the headline score; None unless both were tested on the same windows."""
    ours, theirs = (
        pd.concat(runs).sort_values(_WINDOW, kind="stable", ignore_index=True)
        for runs in (first, second)
    )
    if not ours[_WINDOW].equals(theirs[_WINDOW]):
        return None
    return list(paired_difference(as_headlined(ours), as_headlined(theirs))[1])


def over_tasks(differences: Sequence[float]) -> dict[str, object]:
    """The mean difference, with Student's interval over the tasks."""
    values = np.round(differences, 10)
    mean, interval = float(values.mean()), None
    if np.ptp(values) > 0:
        margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
        interval = [mean - margin, mean + margin]
    wins, losses = int((values > 0).sum()), int((values < 0).sum())
    return {"difference": mean, "ci": interval, "wins": wins, "losses": losses}


def bias_over_seeds(audits: Sequence[Record]) -> list[dict[str, Any]]:
    """A row for each encoder, task and target. A metric is null unless every seed has a verdict."""
    groups: dict[tuple[str, ...], list[Record]] = {}
    for audit in audits:
        groups.setdefault((audit["task"], audit["name"], audit["readout"]), []).append(audit)
    rows = []
    for (task, name, readout), runs in groups.items():
        for target in TARGETS:
            frame = pd.DataFrame([run[target] for run in runs])[list(BIAS_METRICS)].astype(float)
            rows.append(
                {"model": name, "task": task, "readout": readout, "target": target}
                | _known(frame.mean(skipna=False))
                | {"sd": _known(frame.std(skipna=False)) if len(runs) > 1 else None}
                | {"overlap": worst(run["overlap"] for run in runs)}
            )
    return rows


def correlations(
    bias: Sequence[Record], results: Sequence[Record], metric: str, without: Sequence[str]
) -> list[dict[str, object]]:
    """Over models, for each task, read-out, target and bias metric; again `without` some."""
    scores = {(result["task"], result["model"]): result[metric] for result in results}
    groups: dict[tuple[str, ...], list[Record]] = {}
    for row in bias:
        if (row["task"], row["model"]) in scores:
            groups.setdefault((row["task"], row["readout"], row["target"]), []).append(row)
    found = []
    for (task, readout, target), rows in groups.items():
        for left_out in dict.fromkeys(((), tuple(without))):
            for name in BIAS_METRICS:
                used = [r for r in rows if r[name] is not None and r["model"] not in left_out]
                pairs = [(row[name], scores[task, row["model"]]) for row in used]
                found.append(
                    {"task": task, "readout": readout, "target": target, "metric": name}
                    | {"without": list(left_out), "models": [row["model"] for row in used]}
                    | pearson(pairs)
                )
    return found


def pearson(pairs: Sequence[tuple[float, float]]) -> dict[str, object]:
    """r, from three pairs that vary; and from four, Fisher's 95% interval."""
    n = len(pairs)
    if n < 3 or not np.ptp(np.round(pairs, 10), axis=0).all():
        return {"n": n, "r": None, "ci": None}
    r = float(np.corrcoef(np.transpose(pairs))[0, 1])
    if n < 4:
        return {"n": n, "r": r, "ci": None}
    centre = np.arctanh(np.clip(r, -1 + 1e-12, 1 - 1e-12))
    margin = stats.norm.ppf(0.975) / np.sqrt(n - 3)
    return {"n": n, "r": r, "ci": np.tanh([centre - margin, centre + margin]).tolist()}


def _known(values: pd.Series) -> dict[str, float | None]:
    return {str(key): None if np.isnan(value) else float(value) for key, value in values.items()}
