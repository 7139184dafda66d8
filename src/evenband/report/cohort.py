"""Who was kept and lost, what the groups are like, and the scores of subgroups."""

from collections.abc import Sequence

from evenband.report.page import Block, Paragraph, Section, Subsection, Table, number, span
from evenband.report.verdict import difference, marked
from evenband.results.cohort import Covariate, Spread, Subgroup
from evenband.results.scores import Results, Row
from evenband.text import listed


def section(content: Results, models: Sequence[Row], subject: Row) -> Section:
    """`subject` is the model that the report is about."""
    blocks: list[Block] = [_kept(content)] if content.cohort else []
    if content.groups:
        blocks.append(Subsection("The groups", [_groups(content)]))
    in_order = sorted(models, key=lambda result: result is not subject)
    if tables := [(result, _subgroups(content, result)) for result in in_order if result.subgroups]:
        about = Paragraph(
            "The same predictions, scored within each subgroup; nothing is refitted. A score that "
            "holds within subgroups is not due to their differing mix of labels. Small subgroups "
            "have wide intervals, so do not read much into their order."
            + " R² is of the subgroup's own variance."
            * content.is_number
        )
        each = [
            Subsection(marked(result), [table], folded=place > 0)
            for place, (result, table) in enumerate(tables)
        ]
        blocks.append(Subsection("Scores by subgroup", [about, *each]))
    doubt = covariate_warning(content, subject)
    summary = [] if doubt else _of_covariates(content, subject)
    return Section("The people", blocks, summary, [doubt] if doubt else [])


def covariate_warning(content: Results, model: Row) -> str | None:
    """If the covariates alone beat chance, and `model` is not clearly ahead of them."""
    for control in _controls(content):
        lead = difference(content, model, control)
        if lead and lead[0] <= 0 and control.headline.ci[0] > content.level:
            return " ".join([*_of_covariates(content, model), "A model may be reading them."])
    return None


def _controls(content: Results) -> list[Row]:
    return [row for row in content.results if row.role == "covariates"]


def _of_covariates(content: Results, model: Row) -> list[str]:
    names, said = listed(each.name for each in content.groups or ()), []
    for control in _controls(content):
        own, lead = control.headline, difference(content, model, control)
        is_ahead = "is clearly" if lead and lead[0] > 0 else "is not clearly"
        said.append(
            f"The covariates alone ({names}) score {number(own.score)} ({span(own.ci)}), and "
            f"{marked(model)} {is_ahead} ahead of them ({span(lead, signed=True)})."
        )
    return said


def _kept(content: Results) -> Table:
    rows = [
        [
            each.label,
            *(f"{n:,}" for n in (each.people_kept, each.people_lost)),
            *(f"{n:,}" for n in (each.windows_kept, each.windows_lost)),
            "; ".join(f"{reason} ({n:,})" for reason, n in each.reasons.items()),
        ]
        for each in content.cohort
    ]
    header = ["People kept", "People lost", "Windows kept", "Windows lost", "Why people were lost"]
    caption = (
        "A person is lost if none of their windows is scored, and a window if it is over the "
        "amplitude limit."
    )
    width = 6 if any(each.reasons for each in content.cohort) else 5
    first = "Label" if content.is_number else "Class"
    return Table([first, *header][:width], [row[:width] for row in rows], caption)


def _groups(content: Results) -> Table:
    covariates, rows = content.groups or [], []
    first = covariates[0]
    names = list(first.spread or next(iter((first.counts or {}).values())))
    for each in covariates:
        lines = _lines(each)
        tested = [number(each.p_value, 4), each.test or ""]
        rows += [line + (["", ""] if place else tested) for place, line in enumerate(lines)]
    titles = [f"{content.label} {name}" if content.is_number else name for name in names]
    caption = (
        "Mean ± standard deviation (people), or the number of people (share). p tests whether the "
        "groups are alike."
    )
    return Table(["Covariate", *titles, "p", "Test"], rows, caption)


def _lines(covariate: Covariate) -> list[list[str]]:
    if covariate.spread:
        return [[covariate.name, *map(_mean_and_sd, covariate.spread.values())]]
    counts = covariate.counts or {}
    totals = [
        sum(column) for column in zip(*(row.values() for row in counts.values()), strict=True)
    ]
    return [
        [
            f"{covariate.name}: {value}",
            *(f"{n:,} ({n / total:.0%})" for n, total in zip(row.values(), totals, strict=True)),
        ]
        for value, row in counts.items()
    ]


def _mean_and_sd(spread: Spread) -> str:
    decimals = 1 if (spread.sd or 0) >= 1 else 3
    return f"{number(spread.mean, decimals)} ± {number(spread.sd, decimals)} ({spread.n:,})"


def _subgroups(content: Results, result: Row) -> Table:
    def details(found: Subgroup) -> list[str]:
        recalls = [(found.recall or {}).get(name) for name in content.classes]
        return [number(value, 2) for value in recalls or [found.mae]]

    rows = [
        [
            f"{name}: {value}",
            f"{found.n_people:,}",
            number(found.r2 if content.is_number else found.balanced_accuracy),
            span(found.ci),
            *details(found),
        ]
        for name, parts in (result.subgroups or {}).items()
        for value, found in parts.items()
    ]
    more = [f"Recall of {name}" for name in content.classes] or ["Mean absolute error"]
    header = ["Subgroup", "People", content.measure.capitalize(), "95% interval", *more]
    lacks = "has too few people" if content.is_number else "lacks a class"
    has_gap = any(row[2] == number(None) for row in rows)
    return Table(header, rows, f"A dash means that the subgroup {lacks}." * has_gap)
