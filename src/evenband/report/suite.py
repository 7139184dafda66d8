"""A suite's results as one page, with each table and plot also as a file."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from evenband.decoding.predictions import write_table
from evenband.report import REPORT, audit, formats, provenance, suite_plots, suite_tables
from evenband.report.data import is_simulated, simulation_warning
from evenband.report.figures import plots_in
from evenband.report.page import (
    Block,
    Bullets,
    Paragraph,
    Section,
    Subsection,
    Table,
    number,
    render,
    span,
)
from evenband.report.suite_tables import Record, Sheet, excludes_zero
from evenband.report.verdict import confound_warnings, overlap_warnings
from evenband.results.audit import Entry
from evenband.results.curve import NOT_COMPARABLE
from evenband.results.scores import Confound
from evenband.storage import write_text
from evenband.suites.headlines import as_shown, title
from evenband.text import counted, listed

_TABLES = ("scores", "metrics", "differences", "sweeps", "costs", "bias", "correlations")
_EXPORTS = (
    *(f"tables/{name}.{suffix}" for name in _TABLES for suffix in ("csv", "md", "tex")),
    "plots/plot-[0-9][0-9][0-9].svg",
)
SUITE_FILES = (REPORT, *_EXPORTS)
_MOST_IN_SUMMARY = 3
_MOST_SCATTERS = 4
_MOST_OPEN_ROWS = 12


def write_suite_report(folder: Path, content: Record) -> None:
    content = as_shown(content)
    sheets: dict[str, list[Sheet]] = {}

    def table(name: str, sheet: Sheet) -> list[Block]:
        if not sheet.records:
            return []
        sheets.setdefault(name, []).append(sheet)
        return [sheet.table]

    opening = filter(None, [content["description"], *content["summary"]])
    sections = [Section("", [], [paragraph]) for paragraph in opening]
    sections.append(Section("", [], warnings=content["warnings"]))
    if content["results"]:
        scores = [
            *table("scores", suite_tables.scores(content)),
            suite_plots.scores(content),
            Subsection(
                "Every metric", table("metrics", suite_tables.metrics(content)), folded=True
            ),
            *_remarks(content),
        ]
        sections.append(Section("Scores", scores))
    if differences := table("differences", suite_tables.differences(content)):
        if len(content["comparisons"]) * len(content["tasks"]) > _MOST_OPEN_ROWS:
            differences = [Subsection("The differences as figures", differences, folded=True)]
        sections.append(Section("Task by task", [suite_plots.differences(content), *differences]))
    bias = table("bias", suite_tables.bias(content, content["bias"]))
    for sweep in content["sweeps"]:
        blocks: list[Block] = [suite_plots.score_curves(content, sweep)] if sweep["results"] else []
        blocks += table("sweeps", suite_tables.sweep(content, sweep))
        blocks += [suite_plots.bias_curves(content, sweep, *p) for p in _places(sweep["bias"])]
        if figures := table("bias", suite_tables.bias(content, sweep["bias"], sweep)):
            blocks.append(Subsection("The bias as figures", figures, folded=True))
        sections.append(Section(sweep["title"], blocks))
    if correlations := table("correlations", suite_tables.correlations(content)):
        sections.append(Section("Bias and score", _correlations(content, correlations)))
    sections += [
        Section("Which frequencies are kept", _audits(content, bias)),
        Section("Size and cost", table("costs", suite_tables.costs(content))),
        Section("Tasks", [_tasks(content)]),
        _provenance(content),
    ]
    page = render(content["title"], "benchmark", sections)

    for stale in [path for pattern in _EXPORTS for path in folder.glob(pattern)]:
        stale.unlink()
    for name, parts in sheets.items():
        path = folder / "tables" / name
        records = [record for sheet in parts for record in sheet.records]
        write_table(path.with_suffix(".csv"), pd.DataFrame(records))
        for suffix, write in ((".md", formats.markdown), (".tex", formats.latex)):
            write_text(path.with_suffix(suffix), "\n".join(write(sheet.table) for sheet in parts))
    plots = plots_in(block for section in sections for block in section.blocks)
    for place, plot in enumerate(plots, 1):
        write_text(folder / "plots" / f"plot-{place:03}.svg", plot.svg.decode())
    write_text(folder / REPORT, page)


def summary(content: Record) -> list[str]:
    """A few short paragraphs."""
    tasks, did = content["tasks"], "Scored" if content["results"] else "Audited"
    kind = "simulated task" if all(map(is_simulated, tasks)) else "task"
    said = [
        f"{did} {counted(len(content['models']), 'model')} on {counted(len(tasks), kind)} "
        f"({listed((task['name'] for task in tasks), 5)}) with "
        f"{counted(len(content['seeds']), 'seed')}."
    ]
    if len(content["ranking"]) > 1:
        best, metric = content["ranking"][0], title(content, starts=False)
        score = f"{metric} {number(best['mean'])}"
        tied = [p["model"] for p in content["ranking"] if p["mean_rank"] == best["mean_rank"]]
        also = f" {listed(tied[1:])} ranks the same." if len(tied) > 1 else ""
        if len(tasks) > 1:
            said.append(
                f"{best['model']} has the best mean rank, {number(best['mean_rank'], 2)}, and wins "
                f"{best['wins']} of {len(tasks)} tasks (mean {score}).{also}"
            )
        else:
            said.append(f"{best['model']} scores highest ({score}).{also}")
    return [" ".join(said)] + [
        _compared(pair, title(content, is_asked=False, starts=False))
        for pair in content["comparisons"][:_MOST_IN_SUMMARY]
    ]


def _compared(pair: Record, measure: str) -> str:
    tasks, difference = pair["tasks"], number(pair["difference"], signed=True)
    said = f"Against {pair['against']}, {pair['model']}"
    if len(tasks) == 1:
        interval = tasks[0]["ci"]
        reading = "a clear difference" if excludes_zero(interval) else "which may be chance"
        reading = f"{span(interval, signed=True)}, {reading}" if interval else "on other windows"
        return f"{said} differs by {difference} in {measure} ({reading})."
    clear = [task["difference"] > 0 for task in tasks if excludes_zero(task["ci"])]
    sides = [
        f"{side} on {n}" for side, n in (("ahead", sum(clear)), ("behind", clear.count(False))) if n
    ]
    reading = (
        f"It is clearly {' and '.join(sides)}." if clear else "No task shows a clear difference."
    )
    return (
        f"{said} is ahead on {pair['wins']} of {len(tasks)} tasks ({difference} in "
        f"{measure}, on average). {reading}"
    )


def warnings(content: Record) -> list[str]:
    parts = [content, *content["sweeps"]]
    rows = [row for part in parts for row in (*part["results"], *part["bias"])]
    confounds = [
        f"{task['name']}: {warning}"
        for task in content["tasks"]
        for warning in confound_warnings([Confound(**each) for each in task.get("confounds", ())])
    ]
    overlaps = overlap_warnings((row["model"], row["overlap"]) for row in rows)
    within = [
        f"{task['name']}: {NOT_COMPARABLE}"
        for task in content["tasks"]
        if task["task"]["split"] == "within"
    ]
    return simulation_warning(content["tasks"]) + within + confounds + overlaps


def _remarks(content: Record) -> list[Block]:
    remarks = [
        f"{result['model']} on {result['task']}: {text}"
        for result in content["results"]
        for text in result["remarks"]
    ]
    return [Subsection("Remarks", [Bullets(remarks)], folded=True)] if remarks else []


def _places(rows: Sequence[Record]) -> list[tuple[str, str]]:
    return list(dict.fromkeys((row["task"], row["readout"]) for row in rows))


def _correlations(content: Record, table: list[Block]) -> list[Block]:
    known = [each for each in content["correlations"] if each["r"] is not None]
    known = sorted((each for each in known if not each["without"]), key=lambda each: each["r"])
    of_b_low = [each for each in known if each["metric"] == "b_low"]
    return [
        Paragraph(
            "Each model is one point. With few models the intervals are wide, and among so many "
            "correlations one in twenty will exclude zero by chance. Models that share a network "
            "are not independent, and a correlation shows no cause."
        ),
        *([suite_plots.correlations(of_b_low)] if of_b_low else []),
        *table,
        *(suite_plots.scatter(content, *place) for place in _places(known)[:_MOST_SCATTERS]),
    ]


def _audits(content: Record, table: list[Block]) -> list[Block]:
    blocks: list[Block] = []
    for task in content["tasks"]:
        if entries := [
            Entry(**entry) for entry in content["audits"] if entry["task"] == task["name"]
        ]:
            blocks.append(Subsection(task["name"], audit.comparison(entries), folded=bool(blocks)))
    return [*blocks, Subsection("All tasks in one table", table, folded=True)] if table else []


def _tasks(content: Record) -> Table:
    scored = bool(content["results"])
    header = ["Task", "Subjects", "Recordings", "Hours", "Channels"]
    rows = []
    for task in content["tasks"]:
        row = [task["name"] + " (simulated)" * is_simulated(task)]
        row += [f"{task['n_subjects']:,}", f"{task['n_recordings']:,}", number(task["hours"], 2)]
        row.append(str(len(task["channels"])))
        if scored:
            row += [f"{task['n_windows']:,}", f"{task['n_folds']} by {task['unit']}"]
            row.append(listed(task["classes"], 6) or "a number")
        rows.append(row)
    caption = "With one subject, an interval is over recordings and says nothing of other people."
    alone = scored and any(task["n_subjects"] < 2 for task in content["tasks"])
    return Table(header + ["Test windows", "Folds", "Classes"] * scored, rows, caption * alone)


def _provenance(content: Record) -> Section:
    more = {
        "Variants": content["variants"],
        "Settings for one task": content["for_task"],
        "Task keys": {task["name"]: task["task"] for task in content["tasks"]},
    }
    return provenance.section(content["tasks"], None, content, more)
