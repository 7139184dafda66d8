"""What was read, what it looks like, and what was left out."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from evenband.data.summary import SameSignal
from evenband.report.page import (
    COLOURS,
    MUTED,
    Block,
    Bullets,
    Section,
    Subsection,
    Table,
    colours,
    label,
    plot,
)
from evenband.text import counted, listed, tallied

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Dataset = Mapping[str, Any]

_MOST_ROWS = 500
_MOST_IN_LEGEND = 10


def section(datasets: Sequence[Dataset]) -> Section:
    blocks: list[Block] = []
    if measured := [dataset for dataset in datasets if dataset["spectrum"]]:
        blocks.append(_spectra(measured))
    if len(datasets) == 1:
        blocks.append(Table([], _facts(datasets[0])))
    else:
        blocks.append(_several(datasets))
    return Section("The data", blocks, _summary(datasets))


def left_out(datasets: Sequence[Dataset]) -> Section:
    blocks: list[Block] = []
    for dataset in datasets:
        if found := _problems(dataset):
            blocks += found if len(datasets) == 1 else [Subsection(dataset["name"], found)]
    return Section("Left out, and why", blocks)


def is_simulated(dataset: Dataset) -> bool:
    return bool(dataset.get("simulated"))


def simulation_warning(datasets: Sequence[Dataset]) -> list[str]:
    names = [dataset["name"] for dataset in datasets if is_simulated(dataset)]
    which = "" if len(names) == len(datasets) else f" ({listed(names)})"
    warning = (
        f"Simulated data{which}: no person was recorded, and no figure from it says anything "
        "about real EEG."
    )
    return [warning] if names else []


def duration(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.2g} s"


def _summary(datasets: Sequence[Dataset]) -> list[str]:
    def total(key: str) -> Any:
        return sum(dataset[key] for dataset in datasets)

    kind = "simulated recording" if all(map(is_simulated, datasets)) else "recording"
    people = f" of {counted(total('n_subjects'), 'subject')}" if total("n_subjects") else ""
    where = f" in {len(datasets)} datasets" if len(datasets) > 1 else ""
    channels = {name for dataset in datasets for name in dataset["channels"]}
    sentences = [
        f"Read {counted(total('n_recordings'), kind)}{people}{where}: "
        f"{duration(3600 * total('hours'))} on {counted(len(channels), 'channel')}."
    ]
    if len(datasets) == 1 and (classes := _kept(datasets[0])):
        kinds = f" in {len(classes)} classes" if len(classes) > 1 else ""
        sentences.append(
            f"They give {counted(sum(classes.values()), 'window')} of "
            f"{datasets[0]['windows']['seconds']:g} s{kinds}."
        )
    if n_skipped := sum(len(dataset["skipped"]) for dataset in datasets):
        sentences.append(f"Skipped {counted(n_skipped, 'file')}, for reasons given below.")
    if n_copied := sum(len(dataset["copies"]) for dataset in datasets):
        sentences.append(f"Found copies of {counted(n_copied, 'recording')}, named below.")
    return sentences


def _kept(dataset: Dataset) -> dict[str, int]:
    return dataset.get("windows", {}).get("kept", {})


def _facts(dataset: Dataset) -> list[list[str]]:
    def in_hertz(counts: Mapping[str, int]) -> str:
        return listed(f"{hertz} Hz ({counted(n, 'recording')})" for hertz, n in counts.items())

    montages = f" ({dataset['n_montages']:,} montages)" if dataset["n_montages"] > 1 else ""
    nameless = dataset["n_without_subject"]
    facts = {
        "Channels": listed(dataset["channels"], 130) + montages,
        "Recorded at": in_hertz(dataset["native_sfreqs"]),
        "Usable up to": in_hertz(dataset["bandwidths"]),
        "Windows by class" if len(_kept(dataset)) > 1 else "Windows": tallied(_kept(dataset), 40),
        "Events": tallied(dataset["events"], 40),
        "Subject unknown": counted(nameless, "recording") if nameless else "",
    }
    return [[name, value] for name, value in facts.items() if value]


def _several(datasets: Sequence[Dataset]) -> Table:
    rows = [
        [
            dataset["name"] + " (simulated)" * is_simulated(dataset),
            *(f"{dataset[key]:,}" for key in ("n_recordings", "n_subjects")),
            f"{dataset['hours']:,.2f}",
            str(len(dataset["channels"])),
            f"{listed(dataset['native_sfreqs'], 3)} Hz",
            dataset["process"],
        ]
        for dataset in datasets
    ]
    header = ["Dataset", "Recordings", "Subjects", "Hours", "Channels", "Recorded at", "Process"]
    return Table(header, rows)


def _spectra(datasets: Sequence[Dataset]) -> Block:
    by_class = datasets[0].get("spectrum_by_class", {}) if len(datasets) == 1 else {}
    by_class = by_class if len(by_class) > 1 else {}
    usable = max(float(hertz) for dataset in datasets for hertz in dataset["bandwidths"])
    hertz = np.arange(1, int(np.clip(usable, 2, 100)) + 1)

    def draw(figure: "Figure") -> None:
        panels = figure.subplots(1, 1 + bool(by_class), squeeze=False)[0]
        for dataset, colour in zip(datasets, colours(len(datasets)), strict=True):
            low, median, high = (
                np.take(dataset["spectrum"][key], hertz) for key in ("low", "median", "high")
            )
            panels[0].plot(hertz, median, color=colour, label=label(dataset["name"], 24))
            if len(datasets) == 1:
                panels[0].fill_between(hertz, low, high, color=COLOURS[0], alpha=0.16, lw=0)
        panels[0].set(title="Power spectrum", ylabel="dB re 1 µV²/Hz")
        if by_class:
            levels = np.array(list(by_class.values()))[:, hertz]
            panels[1].axhline(0, color=MUTED, lw=0.8)
            for name, level, colour in zip(by_class, levels, colours(len(levels)), strict=True):
                relative = level - levels.mean(0)
                panels[1].plot(hertz, relative, color=colour, lw=1.2, label=label(name, 16))
            panels[1].set(title="Each class against the mean of the classes", ylabel="dB")
        for axes in panels:
            axes.set(xlabel="Frequency (Hz)", xlim=(0, hertz[-1]))
        if 1 < (n_lines := len(by_class or datasets)) <= 2 * _MOST_IN_LEGEND:
            columns = 1 + (n_lines > _MOST_IN_LEGEND)
            panels[-1].legend(
                loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, handlelength=1
            )

    shaded = "; the shading holds the middle 80%" if len(datasets) == 1 else ""
    caption = (
        f"The median over a sample of windows, after preprocessing{shaded}. A dip at 50 or 60 Hz "
        "is the notch for mains noise."
    )
    return plot(draw, caption, 2.9, name="spectra")


def _problems(dataset: Dataset) -> list[Block]:
    windows = dataset.get("windows", {})
    tables = {
        "Skipped files": (
            ["File", "Reason"],
            [[file["recording"], file["reason"]] for file in dataset["skipped"]],
        ),
        "Copies": (
            ["Files with the same samples", "What was done"],
            [[" = ".join(copy["files"]), _fate(copy)] for copy in dataset["copies"]],
        ),
        "Recordings without a window": (
            ["File", "Reason"],
            [
                [file["recording"], file["reason"]]
                for file in windows.get("recordings_left_out", [])
            ],
        ),
        "Windows over the amplitude limit": (
            ["Class", "Windows"],
            [[name, f"{n:,}"] for name, n in windows.get("rejected", {}).items() if n],
        ),
        "Events without a window": (
            ["Reason", "Events"],
            [[why, f"{n:,}"] for why, n in windows.get("events_without_window", {}).items()],
        ),
        "Dropped channels": (
            ["Channel", "Reason", "Recordings"],
            [[c["channel"], c["reason"], f"{c['n_recordings']:,}"] for c in dataset["dropped"]],
        ),
    }
    blocks: list[Block] = [
        Subsection(title, [_first_rows(header, rows)])
        for title, (header, rows) in tables.items()
        if rows
    ]
    notes = [
        note["note"] + (f" ({counted(n, 'recording')})" if (n := note["n_recordings"]) else "")
        for note in dataset["notes"][:_MOST_ROWS]
    ]
    for key, what in (("not_in_table", "Not in the table"), ("left_out_by_pattern", "Not matched")):
        if dataset[key]:
            notes.append(f"{what}: {listed(dataset[key], 20)}.")
    if notes:
        blocks.append(Subsection("Notes", [Bullets(notes)], folded=len(notes) > 12))
    return blocks


def _first_rows(header: list[str], rows: list[list[str]]) -> Table:
    more = len(rows) - _MOST_ROWS
    return Table(header, rows[:_MOST_ROWS], f"data.json lists {more:,} more." if more > 0 else "")


def _fate(copy: SameSignal) -> str:
    if not copy["contested"]:
        return "Counted once." if copy["counted"] else "Counted in another dataset."
    people = copy["subjects"]
    under = f"subjects {listed(people)}" if len(people) > 1 else "two labels"
    return f"Filed under {under}, so left out of scoring."
