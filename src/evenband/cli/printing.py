"""Results as plain text on standard output."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenband.progress import SPEAKS
from evenband.results.audit import Audit
from evenband.results.curve import NOT_COMPARABLE, LearningCurve, OverPeople
from evenband.results.scores import OVERLAP_MEANINGS, Results, Row
from evenband.settings import KeyValues
from evenband.text import counted, listed, tallied

if TYPE_CHECKING:
    import pandas as pd

REPORT = "report.html"
_MARKS = {False: "", True: " *", "unknown": " ?"}
_MOST_RECORDINGS = 40


def line(text: str = "") -> None:
    if SPEAKS:
        print(text)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[("" if cell is None else str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line("  ".join(map(str.ljust, row, widths)).rstrip())


def written(**paths: Path | str) -> None:
    for what, path in paths.items():
        line(f"{what}: {path}")


def corpus(summary: Mapping[str, Any]) -> None:
    people = f" of {counted(summary['n_subjects'], 'subject')}" if summary["n_subjects"] else ""
    skipped = f"; {len(summary['skipped']):,} skipped" if summary["skipped"] else ""
    line(
        f"{counted(summary['n_recordings'], 'recording')}{people}, {summary['hours']:,.2f} hours, "
        f"{counted(len(summary['channels']), 'channel')}{skipped}."
    )


def inspection(found: Mapping[str, Any]) -> None:
    summary = found["summary"]
    usable = [file for file in found["recordings"] if file["status"] == "ok"]
    rows = [
        [
            *(file["path"], file["subject"], file["label"]),
            *(f"{file['sfreq']:g}", f"{file['duration']:,.1f}", len(file["channels"])),
        ]
        for file in usable[:_MOST_RECORDINGS]
    ]
    if rows:
        table(["recording", "subject", "label", "Hz", "seconds", "channels"], rows)
        if len(usable) > len(rows):
            line(f"... and {len(usable) - len(rows):,} more; --json lists them all.")
        line()
    corpus(summary)
    if usable:
        line(f"Channels: {listed(summary['channels'], 130)}")
    for item in summary["dropped"]:
        where = counted(item["n_recordings"], "recording")
        line(f"Dropped {item['channel']} in {where}: {item['reason']}")
    if summary["events"]:
        line(f"Events: {tallied(summary['events'])}")
    for note in summary["notes"]:
        if note["recordings"]:  # the others are among the remarks
            line(f"{listed(note['recordings'], 2)}: {note['note']}")
    for file in summary["skipped"]:
        line(f"Skipped {file['recording']}: {file['reason']}")
    for remark in found["remarks"]:
        if not remark.startswith("Skipped"):
            line(remark)
    for dataset in summary["datasets"]:
        if dataset["problem"]:
            line(dataset["problem"])
        for what, counts in (dataset["windows"] or {}).items():
            if isinstance(counts, Mapping) and any(counts.values()):
                line(f"{what.replace('_', ' ').capitalize()}: {tallied(counts)}")


def scores(content: KeyValues) -> None:
    from evenband.report.answer import artefact_warning, subject_of
    from evenband.report.cohort import covariate_warning
    from evenband.report.verdict import of_transfer, zero_shot_notes

    results = Results(**content)
    ranked = sorted(results.results, key=lambda r: (r.role == "calibrated", -r.headline.score))
    more = {"mae": "mean absolute error", "correlation": "correlation"}
    if not results.is_number:
        has_rates = results.is_by_person and results.positive
        more = {name: name for name in ("sensitivity", "specificity") if has_rates}
        more["auroc"] = "AUROC"
    rows = [
        [
            result.model + " (untrained)" * _seems_trained(result) + _MARKS[result.overlap],
            f"{own.score:.3f}",
            "{:.3f} to {:.3f}".format(*own.ci) if own.ci_over else "",
            *(f"{own.metric(name):.3f}" if hasattr(own, name) else "" for name in more),
            own.p_value and f"{own.p_value:.4f}",
            *[_spread(result.over_people)] * results.is_within,
        ]
        for result in ranked
        if (own := result.headline)
    ]
    if doubt := artefact_warning(results, subject_of(results)):
        line(doubt)
    over_people = [f"{'error' if results.is_number else 'mean'} ± SD over people"]
    header = ["model", results.measure, "95% interval", *more.values(), "p"]
    table(header + over_people * results.is_within, rows)
    if results.is_within:
        line(NOT_COMPARABLE)
    if results.is_number:
        line(f'"{results.label}" is a number, and chance predicts its training mean.')
    if results.is_by_person:
        positive = f' The positive class is "{results.positive}".' if results.positive else ""
        line(
            f"These scores are per person, over {ranked[0].headline.n_windows:,} people.{positive}"
        )
    for state, meaning in OVERLAP_MEANINGS.items():
        if any(result.overlap == state for result in ranked):
            line(f"{_MARKS[state].strip()} {meaning}, so the score may be inflated.")
    confounds = (f"Confound: {confound.description}" for confound in results.confounds)
    notes = (*of_transfer(results), *zero_shot_notes(results), *results.restrictions, *confounds)
    for text in filter(None, (*notes, covariate_warning(results, subject_of(results)))):
        line(text)
    if ranked[-1].role == "calibrated":
        line(f"Calibrated rows used each test {results.unit}'s own unlabelled windows.")
    line()
    for curve in results.curves or ():
        _curve(curve)


def _curve(curve: LearningCurve) -> None:
    line(f"{curve.model}, on each person's later trials (mean ± SD over people):")
    rows = [
        [point.trials, _spread(point), point.gain and f"{point.gain.mean:+.3f}", _spread(alone)]
        for point, alone in curve.pairs()
    ]
    table(["first trials", "adapted", "gain", "the person alone"], rows)
    if curve.left_out:
        line(f"Left out, with too few trials: {listed(curve.left_out)}.")
    line(curve.note)
    line()


def _spread(scores: OverPeople | None) -> str:
    if scores is None:
        return ""
    return f"{scores.mean:.3f}" + ("" if scores.sd is None else f" ± {scores.sd:.3f}")


def _seems_trained(result: Row) -> bool:
    return result.role == "twin" and not result.model.lower().startswith("random:")


def audit(content: KeyValues) -> None:
    for encoder in Audit(**content).encoders:
        line(encoder.name)
        for target in ("waveform", "power"):
            line(f"  {target}: {encoder.of(target).verdict}")
    line()


def benchmark(found: Mapping[str, Any]) -> None:
    for text in (*found["warnings"], *found["summary"]):
        line(text)
    line()


def run(outcome: Mapping[str, Any]) -> None:
    if "audit" in outcome:
        audit(outcome["audit"])
    if "results" in outcome:
        scores(outcome)
    written(
        **{k.capitalize(): outcome[k] for k in ("checkpoint", "decoder", "report") if k in outcome}
    )


def predictions(rows: "pd.DataFrame") -> None:
    from evenband.data.target import holds_numbers  # pandas would slow `--help`

    answers = rows["prediction"]
    if holds_numbers(answers):
        counts = f"from {answers.min():.4g} to {answers.max():.4g}, median {answers.median():.4g}"
    else:
        counts = tallied(answers.value_counts().to_dict())
    if "recording" not in rows:
        line(f"{counted(len(rows), 'subject')}: {counts}")
        return
    recordings = counted(rows["recording"].nunique(), "recording")
    line(f"{counted(len(rows), 'window')} of {recordings}: {counts}")
