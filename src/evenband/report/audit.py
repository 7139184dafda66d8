"""The frequency audit, explained for someone who has not read the paper."""

from collections.abc import Sequence

import numpy as np

from evenband.report import audit_plots
from evenband.report.audit_plots import BANDS, TARGETS, Audited
from evenband.report.page import (
    Block,
    Bullets,
    Cell,
    Paragraph,
    Section,
    Subsection,
    Table,
    number,
    span,
)
from evenband.report.verdict import MARKS
from evenband.results.audit import Audit, Entry, SampleSummary
from evenband.text import counted, listed

_MOST_IN_SUMMARY = 3
_READOUTS = {
    "tokens": (
        "Read token by token",
        "Each token was decoded into the piece of signal that it covers.",
    ),
    "pooled": (
        "Read from the pooled embedding",
        "The mean of a window's tokens was decoded into the whole window. A mean keeps little of "
        "any waveform, and most of what the channels share, which is slow activity. These figures "
        "cannot be compared with those read token by token.",
    ),
}
_LEANINGS = {
    "low": "favours low",
    "high": "favours high",
    "little": "keeps little",
    None: "no verdict",
}
_HOW_TO_READ = (
    "Recovered is the share of a band's variance that the decoder gets right: 0% is no better than "
    "guessing the training mean, and 100% is perfect. The loss is 1 minus that share.",
    "B_low is how much higher the loss is at 30–45 Hz than below 15 Hz, in percent. 0 is even, 100 "
    "is twice the loss at high frequencies, and a negative value favours them.",
    "I_freq is how far the loss strays from its mean over the bands, in percent, in any direction.",
    "S_10 is how much the loss grows with each 10 Hz, in percent.",
    "These three are ratios. A model can beat another in every band and still have the larger "
    "B_low, so models are ranked by what they recover.",
    "The untrained twin (random:) is the same network with its starting weights. What it shows "
    "comes from the architecture and the data, not from pretraining.",
    "A band that the data or the model's own input cannot hold is out of band. It is left out, "
    "and never counts as bias.",
)


def sections(content: Audit) -> list[Section]:
    entries = content.encoders
    verdicts = [
        [audited.title, *(audited.runs[0].of(target).verdict for target in TARGETS)]
        for audited in audit_plots.by_name(entries)
    ]
    table = Table(["Model", "Waveform", "Power"], verdicts)
    blocks: list[Block] = [
        Paragraph(_method(content.sample)),
        table if len(verdicts) <= 6 else Subsection("Each verdict in words", [table], folded=True),
        *comparison(entries, content.sample.ci_over),
    ]
    warnings = [
        f"{MARKS[state]} {how} data that the audit holds out, so it may recover more here than on "
        f"new people: {names}."
        for state, how in zip(MARKS, ("Pretrained on", "Perhaps trained on"), strict=True)
        if (names := listed(dict.fromkeys(e.model for e in entries if e.overlap == state)))
    ]
    return [Section("Which frequencies are kept", blocks, _summary(entries), warnings)]


def comparison(entries: Sequence[Entry], ci_over: str = "group") -> list[Block]:
    """Tables and plots of any entries of one dataset. Those that share a `name` are its seeds."""
    everyone = audit_plots.by_name(entries)
    blocks: list[Block] = []
    for readout, (title, explanation) in _READOUTS.items():
        if alike := [each for each in everyone if each.runs[0].readout == readout]:
            parts = [
                Paragraph(explanation, "note"),
                audit_plots.recovered(alike),
                *(_metrics(alike, target, ci_over) for target in TARGETS),
                *audit_plots.sweeps(alike),
            ]
            blocks.append(Subsection(title, parts))
    blocks.append(Subsection("How to read these figures", [Bullets(_HOW_TO_READ)]))
    blocks += audit_plots.distances(everyone)
    blocks += audit_plots.reconstructions(everyone)
    blocks += audit_plots.pretraining(everyone)
    blocks.append(Subsection("Every band as figures", _by_band(everyone), folded=True))
    remarks = [f"{entry.model}: {remark}" for entry in entries for remark in entry.remarks] + [
        f"{entry.model}: Out of band at {', '.join(map(str, entry.out_of_band))} Hz."
        for entry in entries
        if entry.out_of_band
    ]
    return blocks + [Subsection("Remarks", [Bullets(list(dict.fromkeys(remarks)))])] * bool(remarks)


def _summary(entries: Sequence[Entry]) -> list[str]:
    """A sentence for each of the first models; of a sweep, for its last point."""
    last = {entry.model: entry for entry in entries}.values()
    sentences = []
    for entry in [entry for entry in last if entry.role == "encoder"] or last:
        judged = [target for target in TARGETS if entry.of(target).i_freq is not None]
        if len({entry.of(target).leaning for target in judged}) < 2:
            judged = judged[:1] or [TARGETS[0]]
        for target in judged:
            verdict = entry.of(target).verdict
            sentences.append(f"{target.capitalize()} audit of {entry.name}. {verdict}")
    return sentences[:_MOST_IN_SUMMARY]


def _method(sample: SampleSummary) -> str:
    counts, unit = sample.n_windows, sample.unit
    held_out = counted(len(sample.held_out), unit) if sample.held_out else "a later stretch"
    return " ".join(
        [
            "Slow activity is far stronger in EEG than fast activity, so a model can learn the "
            "first and lose the second. To see what each frozen model keeps, small decoders were "
            "trained to recover every 5 Hz band from its features: once the band's waveform, and "
            f"once only its power. They learned on {counts['train']:,} windows of "
            f"{sample.window:g} s, and were scored on {counts['test']:,} from {held_out} that "
            "they never saw.",
            *sample.remarks,
        ]
    )


def _metrics(alike: Sequence[Audited], target: str, ci_over: str) -> Table:
    def cell(audited: Audited, key: str, factor: float = 1, signed: bool = False) -> str:
        values = factor * audited.values(target, key)
        if np.isnan(values).any():
            return "–"
        mean = number(values.mean(), 0, signed)
        if len(values) > 1:
            return f"{mean} ± {number(values.std(ddof=1), 0)}"
        limits = getattr(audited.runs[0].of(target).ci, key)
        return f"{mean} ({span([factor * end for end in limits], 0)})" if limits else mean

    def reading(audited: Audited) -> str:
        leanings = dict.fromkeys(run.of(target).leaning for run in audited.runs)
        return " / ".join(_LEANINGS.get(leaning, str(leaning)) for leaning in leanings)

    ranked = sorted(alike, key=lambda audited: -audited.values(target, "recovered_mean").mean())
    rows = [
        [
            audited.title,
            cell(audited, "recovered_mean", 100),
            cell(audited, "b_low", signed=True),
            cell(audited, "i_freq"),
            cell(audited, "s_10", signed=True),
            reading(audited),
        ]
        for audited in ranked
    ]
    spread = f"In brackets, 95% intervals over the held-out {ci_over}s."
    if any(len(audited.runs) > 1 for audited in alike):
        spread = "± is the standard deviation over seeds."
    header = [target.capitalize(), "Recovered (%)", "B_low", "I_freq", "S_10", "Reading"]
    return Table(header, rows, f"Recovered is the mean over the bands. {spread}")


def _by_band(everyone: Sequence[Audited]) -> list[Block]:
    def table(title: str, path: Sequence[str], caption: str, shaded: bool = False) -> Table:
        rows: list[list[str | Cell]] = []
        for audited in everyone:
            means = audited.values(*path).mean(0)
            shades = np.nan_to_num(0.5 * shaded * (1 - means)).clip(0, 1)
            cells = [Cell(number(m, 2), shade=s) for m, s in zip(means, shades, strict=True)]
            rows.append([audited.title, *cells])
        return Table([title, *(f"{band.name} Hz" for band in BANDS)], rows, caption)

    unclipped = "Held-out error over that of guessing the training mean, before any clipping."
    return [
        *(table(f"{t.capitalize()} loss", (t, "loss"), unclipped, True) for t in TARGETS),
        table(
            "Distance", ["wasserstein"], "In each model's own units, so compare only along a row."
        ),
    ]
