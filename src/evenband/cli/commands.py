"""A command for each function of the Python interface."""

import json as json_format
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

import evenband
from evenband.cli import printing
from evenband.cli.flags import (
    ARGUMENTS,
    MORE,
    Calibrate,
    ConfigFile,
    Controls,
    Data,
    Datasets,
    Device,
    Folder,
    Jobs,
    Layer,
    Length,
    Mode,
    Model,
    Models,
    Overwrite,
    Probe,
    Recipe,
    Seed,
    SettingsFlags,
    TaskKeys,
    keywords,
    layer_numbers,
    main_option,
)

app = App(
    name="evenband",
    help=evenband.__doc__,
    version=evenband.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    group_arguments=ARGUMENTS,
    group_parameters=MORE,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


@app.command(sort_key=0)
def demo(
    *,
    out: Folder = Path("evenband-demo"),
    seed: Seed = 0,
    overwrite: Overwrite = False,
    device: Device | None = None,
) -> None:
    """Simulate a small cohort as EDF files, then run on it."""
    printing.run(evenband.demo(out, seed=seed, overwrite=overwrite, **keywords(device)))


@app.command(sort_key=1)
def run(
    data: Data,
    /,
    *,
    out: Folder,
    model: Recipe = "fame-tiny",
    compare: Annotated[
        list[str] | None, Parameter(help="Another encoder to score and audit, such as mae-tiny.")
    ] = None,
    calibrate: Calibrate = False,
    controls: Controls = None,
    overwrite: Overwrite = False,
    length: Length | None = None,
    setup: SettingsFlags | None = None,
    device: Device | None = None,
    task: TaskKeys | None = None,
) -> None:
    """Prepare, pretrain, evaluate (if there are labels), audit and report."""
    flags = keywords(length, setup, device, task)
    printing.run(
        evenband.run(
            data,
            out=out,
            model=model,
            compare=compare or (),
            calibrate=calibrate,
            controls=controls,
            overwrite=overwrite,
            **flags,
        )
    )


@app.command(sort_key=2)
def inspect(
    *data: Datasets,
    json: Annotated[bool, main_option("Print everything, as JSON.")] = False,
    jobs: Jobs = None,
    task: TaskKeys | None = None,
) -> None:
    """Show what would be read, dropped and skipped, and why."""
    found = evenband.inspect(data, jobs=jobs, **keywords(task))
    if json:
        print(json_format.dumps(found, indent=2))
    else:
        printing.inspection(found)
    if not found["summary"]["n_recordings"]:
        raise evenband.EvenbandError("No recording is usable. Each file's reason is listed.")


@app.command(sort_key=3)
def prepare(
    *data: Datasets,
    out: Annotated[Path, main_option("The folder for the corpus.")],
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    task: TaskKeys | None = None,
) -> None:
    """Preprocess recordings into a corpus. Other commands do this themselves, in a cache."""
    summary = evenband.prepare(*data, out=out, jobs=jobs, overwrite=overwrite, **keywords(task))
    printing.corpus(summary)
    printing.written(Corpus=out)


@app.command(sort_key=4)
def pretrain(
    *data: Datasets,
    out: Annotated[Path, main_option("The folder for the checkpoint.")],
    model: Recipe = "fame-tiny",
    objective: Annotated[str | None, Parameter(help="Your own, as FILE.py:NAME.")] = None,
    save_every: Annotated[int | None, Parameter(help="Keep the weights every N steps.")] = None,
    overwrite: Overwrite = False,
    length: Length | None = None,
    setup: SettingsFlags | None = None,
    device: Device | None = None,
    task: TaskKeys | None = None,
) -> None:
    """Pretrain an encoder, without labels. The same command again resumes."""
    flags = keywords(length, setup, device, task)
    evenband.pretrain(
        *data,
        out=out,
        model=model,
        objective=objective,
        save_every=save_every,
        overwrite=overwrite,
        **flags,
    )
    printing.written(Checkpoint=out, Report=out / printing.REPORT)


@app.command(sort_key=5)
def evaluate(
    data: Data,
    /,
    *,
    model: Models | None = None,
    out: Folder,
    mode: Mode = "probe",
    probe: Probe = None,
    calibrate: Calibrate = False,
    curve: Annotated[
        list[str] | None,
        Parameter(
            help="Also score each test person after adapting to their first trials: 0, 5, 10, "
            "20, ... or as in 8,16,32.",
            consume_multiple=True,
        ),
    ] = None,
    controls: Controls = None,
    seeds: Annotated[int, Parameter(help="Repeat with this many seeds.")] = 1,
    repeats: Annotated[int, Parameter(help="Draw the folds this many times.")] = 1,
    allow_overlap: Annotated[
        bool, Parameter(help="Score a checkpoint that saw the test data, and mark every output.")
    ] = False,
    overwrite: Overwrite = False,
    length: Length | None = None,
    setup: SettingsFlags | None = None,
    device: Device | None = None,
    task: TaskKeys | None = None,
) -> None:
    """Score models on held-out subjects, beside their untrained twins and classical baselines.

    A decoder's folder as --model is scored as it is, on a cohort that it has not seen.
    """
    results = evenband.evaluate(
        data,
        model or "auto",
        out=out,
        mode=mode,
        probe=probe,
        calibrate=calibrate,
        curve=curve is not None and ",".join(curve).replace(",", " ").split(),
        controls=controls,
        seeds=seeds,
        repeats=repeats,
        allow_overlap=allow_overlap,
        overwrite=overwrite,
        **keywords(length, setup, device, task),
    )
    printing.scores(results)
    printing.written(Report=out / printing.REPORT)


@app.command(sort_key=6)
def audit(
    data: Data,
    /,
    *,
    model: Models,
    out: Folder,
    layers: Annotated[
        str | None,
        Parameter(name=["--layers", "--layer"], help="The layers to audit: 2, or 1,2,4, or all."),
    ] = None,
    checkpoints: Annotated[bool, Parameter(help="Audit every kept step of a run.")] = False,
    overwrite: Overwrite = False,
    length: Length | None = None,
    setup: SettingsFlags | None = None,
    device: Device | None = None,
    task: TaskKeys | None = None,
) -> None:
    """Measure which frequencies an encoder keeps."""
    found = evenband.audit(
        data,
        model,
        out=out,
        layers=layer_numbers(layers),
        checkpoints=checkpoints,
        overwrite=overwrite,
        **keywords(length, setup, device, task),
    )
    printing.audit(found)
    printing.written(Report=out / printing.REPORT)


@app.command(sort_key=7)
def benchmark(
    suite: Annotated[Path, Parameter(help="A TOML file of models, tasks and seeds.")],
    /,
    *,
    out: Folder,
    data: Annotated[
        list[Path] | None,
        Parameter(help="Task files, in place of the suite's own.", consume_multiple=1),
    ] = None,
    steps: Annotated[int | None, Parameter(help="Pretraining steps. Default: the suite's.")] = None,
    overwrite: Overwrite = False,
    setup: SettingsFlags | None = None,
    device: Device | None = None,
) -> None:
    """Run a suite of models, tasks and seeds, and write its tables."""
    flags = keywords(setup, device)
    printing.benchmark(
        evenband.benchmark(suite, out=out, data=data, steps=steps, overwrite=overwrite, **flags)
    )
    printing.written(Report=out / printing.REPORT)


@app.command(sort_key=8)
def fit(
    data: Data,
    /,
    *,
    out: Annotated[Path, main_option("The folder for the decoder.")],
    model: Model = "auto",
    mode: Mode = "probe",
    probe: Probe = None,
    calibrate: Calibrate = False,
    controls: Controls = None,
    overwrite: Overwrite = False,
    length: Length | None = None,
    setup: SettingsFlags | None = None,
    device: Device | None = None,
    task: TaskKeys | None = None,
) -> None:
    """Fit a decoder on labelled data, with its cross-validated score."""
    flags = keywords(length, setup, device, task)
    printing.scores(
        evenband.fit(
            data,
            model,
            out=out,
            mode=mode,
            probe=probe,
            calibrate=calibrate,
            controls=controls,
            overwrite=overwrite,
            **flags,
        )
    )
    printing.written(Decoder=out, Report=out / printing.REPORT)


@app.command(sort_key=9)
def predict(
    data: Data,
    /,
    *,
    model: Annotated[str | None, main_option("A decoder's folder, or hf:OWNER/NAME.")] = None,
    out: Annotated[Path, main_option("A .csv or .parquet file.")],
    mode: Annotated[
        Literal["zero-shot"] | None,
        Parameter(help="Choose among the classes' descriptions, with no decoder."),
    ] = None,
    slide: Annotated[
        bool, Parameter(help="A window every --stride seconds, whatever events there are.")
    ] = False,
    per_person: Annotated[
        bool, Parameter(help="A row for each subject, from the mean over their windows.")
    ] = False,
    overwrite: Overwrite = False,
    device: Device | None = None,
    task: TaskKeys | None = None,
) -> None:
    """Apply a decoder to new recordings. They need no labels."""
    flags = keywords(device, task)
    flags |= {"mode": mode, "slide": slide, "per_person": per_person}
    printing.predictions(evenband.predict(data, model, out=out, overwrite=overwrite, **flags))
    printing.written(Predictions=out)


@app.command(sort_key=10)
def embed(
    data: Data,
    /,
    *,
    model: Model = "evenband-base",
    out: Annotated[Path, main_option("A .parquet or .npz file.")],
    pooling: Annotated[
        Literal["mean", "time", "flatten"],
        Parameter(help="Average all tokens, average each channel's, or keep them all."),
    ] = "mean",
    layer: Layer = None,
    overwrite: Overwrite = False,
    length: Length | None = None,
    setup: SettingsFlags | None = None,
    device: Device | None = None,
    task: TaskKeys | None = None,
) -> None:
    """Write an embedding of each window."""
    flags = keywords(length, setup, device, task)
    evenband.embed(data, model, out=out, pooling=pooling, layer=layer, overwrite=overwrite, **flags)
    printing.written(Embeddings=out)


@app.command(sort_key=11)
def export(
    *,
    model: Annotated[str, main_option("An encoder, or a decoder's folder.")],
    out: Annotated[Path, main_option("An .onnx file.")],
    channels: Annotated[
        str | None, Parameter(help="The input's channels, as in C3,C4. Default: the model's.")
    ] = None,
    window: Annotated[
        float | None, Parameter(help="The input's seconds. Default: the model's.")
    ] = None,
    layer: Layer = None,
    config: ConfigFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an encoder or a decoder as ONNX."""
    evenband.export(
        model,
        out=out,
        ch_names=channels,
        window=window,
        layer=layer,
        config=config,
        overwrite=overwrite,
    )
    printing.written(Model=out)


@app.command(sort_key=12)
def simulate(
    *,
    out: Annotated[Path, main_option("The folder for the EDF files and their task file.")],
    subjects: Annotated[int, Parameter(help="The number of people.")] = 12,
    minutes: Annotated[float, Parameter(help="Minutes of signal for each person.")] = 2.0,
    channels: Annotated[int, Parameter(help="The size of the cap.")] = 12,
    sfreq: Annotated[float, Parameter(help="The sampling rate, in Hz.")] = 250.0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a simulated cohort as EDF files."""
    task = evenband.simulate(out, subjects, minutes, channels, sfreq, seed, overwrite)
    printing.written(**{"Task file of the simulated cohort": task})
