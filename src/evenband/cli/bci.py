"""The commands of a brain-computer interface."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import evenband
from evenband.cli import live, printing
from evenband.cli.commands import app
from evenband.cli.flags import (
    LIVE,
    Data,
    Overwrite,
    TaskKeys,
    keywords,
    main_option,
)
from evenband.text import counted

DecoderFolder = Annotated[str, main_option("A decoder's folder, or hf:OWNER/NAME.")]
Text = str | None
Words = Annotated[list[str] | None, Parameter(consume_multiple=1)]


@Parameter(name="*", group=LIVE)
@dataclass
class LiveKeys:
    stride: Text = None
    """Seconds from one window to the next, or 0 for one at each marker. Default: 0.25."""
    marker: Text = None
    """The LSL stream whose markers trigger the windows; in a file, their channel or column."""
    classes: Words = None
    """The markers that trigger, as in 1=left,2=right or go. Default: the decoder's."""
    offset: Text = None
    """Seconds from a marker to its window. Default: the decoder's."""
    channels: Words = None
    """A name for each channel, in order, if the source gives none."""
    rename: Words = None
    """New names for channels, as in 'Ch1=C3,Ch2=C4'."""
    unit: Text = None
    """uV, mV, V, nV or microvolts per count, if the source states none or a wrong one."""
    sfreq: Text = None
    """The sampling rate in Hz, if the source states none."""
    line_freq: Text = None
    """Mains frequency to remove, in Hz. Default: the decoder's."""
    reject: Text = None
    """Flag windows that exceed this many microvolts. Default: the decoder's."""
    events: Text = None
    """The annotation file of a replayed recording."""
    variable: Text = None
    """The variable of a replayed .mat file that holds the signal."""


@app.command(sort_key=9.3)
def adapt(
    data: Data,
    /,
    *,
    model: DecoderFolder,
    out: Annotated[Path, main_option("The folder for the new decoder.")],
    no_labels: Annotated[bool, Parameter(help="Ignore any labels, and only align.")] = False,
    overwrite: Overwrite = False,
    device: Annotated[str, Parameter(help="auto, cpu, cuda, cuda:1 or mps.")] = "auto",
    task: TaskKeys | None = None,
) -> None:
    """Move a decoder towards one person, from a few of their trials."""
    score = evenband.adapt(
        data,
        model,
        out=out,
        labels=not no_labels,
        device=device,
        overwrite=overwrite,
        **keywords(task),
    )
    printing.line(f"Adapted {score['adapted']}, on {counted(score['n_windows'], 'window')}.")
    if "before" in score:
        printing.line(
            "Expect a balanced accuracy of {:.3f} (95% interval {:.3f} to {:.3f}), from held-out "
            "trials. ".format(score["balanced_accuracy"], *score["ci"])
            + f"The original has {score['before']:.3f} on them."
        )
    elif usual := score["original"].get("balanced_accuracy"):
        printing.line(f"Without labels it has no score of its own. The original's is {usual:.3f}.")
    printing.written(Decoder=out)


@app.command(sort_key=9.6)
def stream(
    *,
    model: DecoderFolder,
    name: Annotated[Text, main_option("The LSL stream. Default: the only one of EEG.")] = None,
    replay: Annotated[Path | None, main_option("A recording to play in its place.")] = None,
    speed: Annotated[float, Parameter(help="The replay's pace; 0 for no waiting.")] = 1.0,
    seconds: Annotated[float | None, Parameter(help="Stop after so long.")] = None,
    threshold: Annotated[
        float | None, Parameter(help='Below this probability, answer "no command".')
    ] = None,
    out: Annotated[Path | None, main_option("A .jsonl file. Default: standard output.")] = None,
    publish: Annotated[Text, Parameter(help="Send the answers as this LSL stream.")] = None,
    overwrite: Overwrite = False,
    keys: LiveKeys | None = None,
) -> None:
    """Decode a Lab Streaming Layer stream, or a replayed recording, while it arrives."""
    rows = evenband.stream(
        model,
        name=name,
        replay=replay,
        speed=speed,
        seconds=seconds,
        threshold=threshold,
        out=out,
        publish=publish,
        overwrite=overwrite,
        **keywords(keys),
    )
    live.show(rows, prints=out is None)
