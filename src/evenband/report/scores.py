"""What `results.json` holds: scores, confusions, each subject's score and each fold's choices."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evenband.data.names import natural_key
from evenband.evaluation.metrics import METRICS
from evenband.report import cohort, erp, explanation, numbers, people, verdict
from evenband.report.answer import answer, is_above_chance, subject_of
from evenband.report.page import (
    COLOURS,
    DASHED,
    INK,
    MUTED,
    Block,
    Bullets,
    Cell,
    Paragraph,
    Section,
    Subsection,
    Table,
    label,
    number,
    plot,
    span,
)
from evenband.report.verdict import marked
from evenband.results.curve import NOT_COMPARABLE
from evenband.results.scores import Chosen, Results, Row
from evenband.text import counted, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROLES = {
    "encoder": ("encoder", COLOURS[0]),
    "stack": ("stack of models", COLOURS[2]),
    "calibrated": ("calibrated to each person", COLOURS[3]),
    "method": ("your method", COLOURS[4]),
    "twin": ("untrained twin", "#93a1b0"),
    "baseline": ("classical baseline", COLOURS[1]),
    "artefact": ("artefacts alone", COLOURS[7]),
    "covariates": ("covariates alone", COLOURS[5]),
    "decoder": ("stored decoder", INK),
}
_P_VALUE = " p is how often guessing reaches that balanced accuracy, by permutation."
_MOST_NAMED_CLASSES = 6
_MOST_DOTS = 150
_MOST_OPEN_ROWS = 12


def sections(content: Results, is_decoder: bool = False) -> list[Section]:
    models = verdict.ranked(content)
    blocks: list[Block] = [
        Paragraph(_method(content, is_decoder)),
        _scores(content, models),
        *_over_people(content, models),
    ]
    if content.is_number:
        blocks += [
            numbers.table(content, models, content.is_by_person),
            numbers.predicted_against_true(content, models),
        ]
    else:
        blocks += (
            people.blocks(content, models) if content.is_by_person else [_metrics(content, models)]
        )
    if content.is_by_person:
        table = (
            numbers.table(content, models, False)
            if content.is_number
            else _metrics(content, models)
        )
        blocks.append(Subsection("The scores of single windows", [table], folded=True))
    remarks = [f"{r.model}: {text}" for r in models for text in r.remarks]
    if remarks := content.not_scored + remarks:
        blocks.append(
            Subsection("Remarks", [Bullets(remarks)], folded=len(remarks) > _MOST_OPEN_ROWS)
        )
    blocks += [*_differences(content), *_seeds(content, models), *_folds(content, models)]
    warnings = verdict.zero_shot_notes(content) + verdict.confound_warnings(content.confounds)
    warnings += verdict.overlap_warnings((r.model, r.overlap) for r in models)
    said = verdict.sentences(content)[0 if is_decoder else 1 :]  # the answer has the first
    explained = subject_of(content, is_decoder)
    return [
        Section("Scores", blocks, said, warnings, answer(content, is_decoder)),
        cohort.section(content, models, explained),
        explanation.section(content, explained, is_above_chance(content, explained)),
        erp.section(content),
        *(
            []
            if content.is_number
            else [Section("Confusions", _confusions(content, models)), _per_group(content, models)]
        ),
    ]


def mean_and_sd(mean: float, sd: float | None) -> str:
    return number(mean) + ("" if sd is None else f" ±\N{NO-BREAK SPACE}{number(sd)}")


def _method(content: Results, is_decoder: bool) -> str:
    unit, folds, seeds = content.unit, content.folds, content.seeds
    n_folds, repeats = len(folds) // content.repeats, content.repeats
    how = f"{n_folds} folds" if n_folds > 1 else "one split"
    said = f"Every score is from {unit}s that the model was not fitted on, in {how} by {unit}. "
    if content.is_external:
        said = f"The stored decoder is applied as it is to every test {unit}. "
        said += f"The other models are fitted on this cohort, in {how} by {unit}. " * bool(
            folds[0].train
        )
    if content.is_within:
        said = (
            "Each person has a model of their own, fitted on their earlier sessions or trials and "
            f"tested on their later ones. {NOT_COMPARABLE} "
        )
    if content.is_number:
        said += (
            f"“{content.label}” is predicted as a number. R² is the share of its variance that is "
            "explained: 1 is perfect, and 0 or less is no better than the mean."
        )
    else:
        each = "people who" if content.is_by_person else "windows that"
        said += (
            f"Balanced accuracy is the mean over classes of the share of {each} were recognised."
        )
    if content.is_by_person:
        said += " Each person has one label, so models are ranked and compared person by person."
    runs = [
        f"{n} {what}"
        for n, what in ((len(seeds), "seeds"), (repeats, "draws of the folds"))
        if n > 1
    ]
    if runs:
        said += f" Figures are means over {' and '.join(runs)}, ± their standard deviation."
    if is_decoder:
        said += " The decoder in this folder was then fitted in the same way on all the data."
    return said


def _name_rows(axes: "Axes", content: Results, models: Sequence[Row]) -> None:
    level, guess = content.level, "the mean" if content.is_number else "chance"
    axes.set_yticks(range(len(models)), [label(marked(result)) for result in models])
    axes.set(ylim=(len(models) - 0.5, -0.6))
    axes.tick_params("y", length=0)
    axes.grid(False, axis="y")
    axes.spines["left"].set_visible(False)
    axes.axvline(level, **DASHED)
    axes.text(level, -0.65, guess, color=MUTED, ha="center", va="bottom")


def _role(result: Row) -> tuple[str, str]:
    return _ROLES.get(result.role, _ROLES["encoder"])


def _scores(content: Results, models: Sequence[Row]) -> Block:
    def draw(figure: "Figure") -> None:
        axes, dots = figure.subplots(), {}
        for row, result in enumerate(models):
            (role, colour), score, ci = _role(result), result.headline.score, result.headline.ci
            axes.plot(ci, [row, row], color=colour, lw=5, alpha=0.35, solid_capstyle="butt")
            (dots[role],) = axes.plot(score, row, "o", color=colour, ms=7.5)
            text = f"{number(score)}   ({span(ci, 2)})"
            axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), va="center")
        _name_rows(axes, content, models)
        axes.set_xlabel(content.measure.capitalize() + " per person" * content.is_by_person)
        axes.set_xlim(left=max(axes.get_xlim()[0], min(-1, models[-1].headline.score - 0.1)))
        figure.legend(list(dots.values()), list(dots), loc="outside upper right", ncols=len(dots))

    caption = f"Bars are 95% intervals over {models[0].ci_over}s."
    shown = [(result.model, result.headline.score, *result.headline.ci) for result in models]
    table = pd.DataFrame(shown, columns=["model", "score", "ci_low", "ci_high"])
    return plot(draw, caption, 1.15 + 0.31 * len(models), name="scores", numbers=table)


def _over_people(content: Results, models: Sequence[Row]) -> list[Block]:
    rows = [
        [marked(result), mean_and_sd(own.mean, own.sd), span(own.ci), f"{own.n_people:,}"]
        for result in models
        if (own := result.over_people)
    ]
    measure = "mean absolute error" if content.is_number else content.measure
    caption = f"Each person's own {measure}. The other scores pool everyone's test windows."
    header = ["Model", "Mean ± SD over people", "95% interval of the mean", "People"]
    return [Table(header, rows, caption)] if rows else []


def _metrics(content: Results, models: Sequence[Row]) -> Table:
    plain = verdict.contenders(content)
    best = {metric: max(result.metric(metric) for result in plain) for metric in METRICS}
    guesses = [result for result in content.results if result.role == "chance"]
    tuned = any(result.mode != "probe" for result in models)
    rows: list[list[str | Cell]] = [
        [
            marked(result) + f" ({result.mode})" * (tuned and result not in guesses),
            *(
                Cell(
                    mean_and_sd(result.metric(m), (result.sd or {}).get(m)),
                    len(models) > 1 and result.metric(m) == best[m],
                )
                for m in METRICS
            ),
            number(result.p_value, 4),
        ]
        for result in (*models, *guesses)
    ]
    classes = content.classes
    ranking = (
        f"take “{content.positive}” as the positive class"
        if len(classes) == 2
        else "are means over classes"
    )
    caption = f"Over {counted(models[0].n_windows, 'test window')}. AUROC and AUC-PR {ranking}."
    return Table(
        ["Model", *(metric.title for metric in METRICS.values()), "p"], rows, caption + _P_VALUE
    )


def _differences(content: Results) -> list[Block]:
    names = {result.model: marked(result) for result in content.results}
    rows: list[list[str | Cell]] = [
        [
            *(names[pair.model], names[pair.against]),
            Cell(number(pair.difference, signed=True), strong=pair.ci[0] > 0),
            span(pair.ci, signed=True),
        ]
        for pair in content.comparisons
    ]
    caption = (
        f"{content.measure.capitalize()} on the same "
        f"{'people' if content.is_by_person else 'test windows'}; bold where the interval "
        "excludes zero. The intervals are not corrected for the number of pairs."
    )
    table = Table(["Model", "Against", "Difference", "95% interval"], rows, caption)
    return [Subsection("Paired differences", [table], folded=True)] if rows else []


def _seeds(content: Results, models: Sequence[Row]) -> list[Block]:
    rows = [
        [marked(result), *map(number, seeds["r2" if content.is_number else "balanced_accuracy"])]
        for result in models
        if (seeds := result.headline.per_seed)
    ]
    draws = [f", draw {n + 1}" for n in range(content.repeats)] if content.repeats > 1 else [""]
    table = Table(["Model", *(f"Seed {seed}{n}" for seed in content.seeds for n in draws)], rows)
    return (
        [Subsection(f"{content.measure.capitalize()} by seed", [table], folded=True)]
        if rows
        else []
    )


def _folds(content: Results, models: Sequence[Row]) -> list[Block]:
    folds, seeds, unit = content.folds, content.seeds, content.unit
    groups = [
        [
            str(n),
            f"{len(fold.train):,}",
            listed(fold.validation, 12),
            listed(fold.test, 12),
        ]
        for n, fold in enumerate(folds)
    ]
    header = ["Fold", f"Training {unit}s", "Validation", "Test"]
    runs = [(str(seed), str(fold)) for seed in seeds for fold in range(len(folds))]
    choices = [
        [marked(result), *run, _choice(chosen)]
        for result in models
        for run, chosen in zip(runs, result.chosen, strict=False)
    ]
    if not folds[0].train:  # a stored decoder alone
        return []
    chose = Table(["Model", "Seed", "Fold", "Chosen"], choices, "Chosen without the test group.")
    return [
        Subsection("Who was in each fold", [Table(header, groups)], folded=True),
        Subsection("What each fold chose", [chose], folded=True),
    ]


def _choice(chosen: Chosen) -> str:
    said = [f"{key} {value}" for key, value in chosen.items() if not isinstance(value, Mapping)]
    shares, strengths = chosen.get("shares"), chosen.get("strengths")
    if isinstance(shares, Mapping) and isinstance(strengths, Mapping):
        for view in sorted(shares, key=shares.__getitem__, reverse=True):
            strength = f", strength {strengths[view]:.2g}" if view in strengths else ""
            said.append(f"{view}: {shares[view]:.0%}{strength}")
    return "; ".join(said)


def _confusions(content: Results, models: Sequence[Row]) -> list[Block]:
    classes = content.classes
    numbered = len(classes) > _MOST_NAMED_CLASSES
    columns = [str(n) if numbered else label(name, 14) for n, name in enumerate(classes, 1)]
    rows = [f"{n}. {name}" if numbered else name for n, name in enumerate(classes, 1)]
    tables: list[Block] = []
    for result in models:
        counts = verdict.counts_of(result.headline)
        shares = counts / counts.sum(1, keepdims=True).clip(1)
        shown = counts.round(1) if content.is_by_person else (100 * shares).round()
        cells = [
            [Cell(f"{n:g}", shade=share) for n, share in zip(*row, strict=True)]
            for row in zip(shown, shares, strict=True)
        ]
        body: list[list[str | Cell]] = [[name, *row] for name, row in zip(rows, cells, strict=True)]
        folded = numbered and bool(tables)
        tables.append(Subsection(label(marked(result)), [Table(["", *columns], body)], folded))
    explanation = Paragraph(
        "Each row is a true class, and shows how many of its people went to each predicted class."
        if content.is_by_person
        else "Each row is a true class, and shows the percentage of its windows that went to each "
        "predicted class. The diagonal is that class's recall."
    )
    return [explanation, Subsection("", tables, side_by_side=not numbered)]


def _per_group(content: Results, models: Sequence[Row]) -> Section:
    unit = "recording" if models[0].per_recording else "subject"
    names = sorted(getattr(models[0], f"per_{unit}"), key=natural_key)
    scores = np.array(
        [[getattr(result, f"per_{unit}")[name] for name in names] for result in models]
    )

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(names))
        for row, (result, values) in enumerate(zip(models, scores, strict=True)):
            colour = _role(result)[1]
            if len(names) <= _MOST_DOTS:
                axes.plot(values, row + jitter, "o", color=colour, alpha=0.6, mew=0, ms=5.5)
            else:
                counts, edges = np.histogram(values, 40, (0, 1))
                half = 0.42 * counts / counts.max()
                axes.stairs(row + half, edges, baseline=row - half, fill=True, color=colour)
            axes.plot([np.median(values)] * 2, [row - 0.32, row + 0.32], color=INK, lw=1.3)
        _name_rows(axes, content, models)
        of_person = "Share of the person's windows that were right"
        name = of_person if content.is_by_person else f"Mean recall over the {unit}'s classes"
        axes.set(xlim=(-0.02, 1.02), xlabel=name)

    each = f"A dot is one {unit}" if len(names) <= _MOST_DOTS else f"Width counts {unit}s"
    rows = [[name, *map(number, column)] for name, column in zip(names, scores.T, strict=True)]
    values = pd.DataFrame(
        scores.T, pd.Index(names, name=unit), [r.model for r in models]
    ).reset_index(allow_duplicates=True)
    table = Table([unit.capitalize(), *map(marked, models)], rows)
    blocks: list[Block] = [
        plot(
            draw,
            f"{each}, and the black line is the median.",
            0.9 + 0.36 * len(models),
            name=f"by-{unit}",
            numbers=values,
        ),
        Subsection(f"The score of each {unit}", [table], folded=True),
    ]
    return Section(f"By {unit}", blocks)
