import inspect
import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from data.eeg_files import noise, write_edf

import evenband
from evenband.cli import main
from evenband.data.task import Task

QUICK_AUDIT = "[audit]\nwindows = 60\nsteps = 0\nsimilarity_windows = 8\n"


def run(*arguments):
    main([str(argument) for argument in arguments])


@pytest.fixture
def quick(tmp_path):
    (tmp_path / "quick.toml").write_text(QUICK_AUDIT)
    return ["--steps", 2, "--config", tmp_path / "quick.toml"]


def test_run_writes_every_result_and_resumes(small_cohort, tmp_path, quick, capsys):
    out = tmp_path / "out"
    command = ["run", small_cohort, "--out", out, "--folds", 2, "--calibrate", *quick]
    run(*command)
    printed = capsys.readouterr().out
    assert printed.endswith(f"Report: {out / 'report.html'}\n")
    plain = {"fame-tiny", "auto", "bandpower", "spectrum", "riemann", "lagged"}
    models = {*plain, "random:fame-tiny", *(f"{name} (calibrated)" for name in plain)}
    models |= {"eye-artefacts", "muscle-artefacts"}
    assert set(pd.read_csv(out / "predictions.csv")["model"]) == models
    assert all(f"\n{name} " in printed for name in models)
    audited = json.loads((out / "audit.json").read_text())["encoders"]
    assert [(e["name"], e["overlap"]) for e in audited] == [
        ("fame-tiny", False),
        ("random:fame-tiny", False),
    ]
    run(*command)
    again = capsys.readouterr()
    assert again.out == printed
    assert "Scoring" not in again.err


@pytest.mark.parametrize(("model", "seconds"), [("evenband-tiny", 120), ("brainpro-tiny", 20)])
def test_run_takes_one_recording_without_labels(tmp_path, quick, capsys, model, seconds):
    recording = write_edf(tmp_path / "one.edf", noise(0, seconds))
    run("run", recording, "--model", model, "--out", tmp_path / "out", *quick)
    said, is_short = capsys.readouterr().err, seconds < 30
    assert "no labels" in said
    assert ("audit is left out" in said) == is_short
    assert (tmp_path / "out" / "audit.json").exists() != is_short


def test_task_flags_override_the_file(small_cohort, capsys):
    run("inspect", small_cohort, "--json", "--pick", "C3,C4", "--band", 1, 40)
    found = json.loads(capsys.readouterr().out)["recordings"]
    assert {tuple(recording["channels"]) for recording in found} == {("C3", "C4")}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("inspect nowhere", "nowhere"),
        ("audit TASK --out OUT", "--model"),
        ("evaluate TASK --out OUT --model fame-tinny", "Did you mean fame-tiny"),
        ("evaluate TASK --out OUT --model spectrum --window abc", "`window` = 'abc'"),
        ("evaluate TASK --out OUT --model spectrum --mode finetune --calibrate", "frozen"),
        ("evaluate TASK --out OUT --model spectrum --device tpu", "no device 'tpu'"),
        ("evaluate TASK --out OUT --model spectrum --split recording", "one recording only"),
        ("evaluate TASK --out OUT --model spectrum --config TASK", "looks like a task file"),
        ("pretrain TASK --out OUT --steps 2 --epochs 1", "Give one"),
        ("pretrain TASK --out OUT --model auto", "no recipe"),
        ("audit TASK --out OUT --model spectrum --layers one", "layers"),
        ("predict TASK --out rows.csv --model OUT", "not a decoder"),
        ("run TASK --out OUT --colour", "--colour"),
    ],
)
def test_a_mistake_exits_2_with_one_message(small_cohort, tmp_path, capsys, line, said):
    places = {"TASK": small_cohort, "OUT": tmp_path / "out"}
    with pytest.raises(SystemExit, match="2"):
        run(*(places.get(word, word) for word in line.split()))
    output = capsys.readouterr()
    assert not output.out
    assert output.err.count("evenband: ") == 1
    assert said in output.err


def test_other_commands_refuse_torchrun(monkeypatch, capsys):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(SystemExit, match="2"):
        run("demo")
    assert "`demo` runs in one process" in capsys.readouterr().err


def test_help_lists_every_task_key_after_the_main_options(capsys):
    run("evaluate", "--help")
    first, _, rest = capsys.readouterr().out.partition("More options")
    assert re.findall(r"(--[a-z]+) [A-Z]", first.partition("Main options")[2]) == [
        "--model",
        "--out",
    ]
    for key in Task.model_fields.keys() - {"data"}:
        assert f"--{key.replace('_', '-')} " in rest


@pytest.mark.parametrize("name", [name for name in evenband.__all__ if name != "__version__"])
def test_public_names_describe_their_parameters(name):
    public = getattr(evenband, name)
    text = inspect.getdoc(public)
    assert ">>> " in text
    if inspect.isfunction(public):
        described = text.partition("\nParameters\n")[2]
        names = {
            n
            for line in re.findall(r"^[*a-z][^:\n]*", described, re.M)
            for n in re.findall(r"\w+", line)
        }
        assert inspect.signature(public).parameters.keys() <= names


def test_help_loads_no_heavy_library():
    code = "import sys, evenband.cli; print({'torch', 'mne', 'pandas', 'scipy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_applying_a_model_loads_nothing_that_only_fitting_needs():
    code = (
        "import sys; from evenband import embed, load, predict; "
        "print({'jinja2', 'scipy.optimize', 'scipy.stats', 'sklearn'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_overwrite_never_removes_an_input(small_cohort, tmp_path):
    cohort = shutil.copytree(small_cohort.parent, tmp_path / "cohort")
    corpus, model, stack = tmp_path / "corpus", tmp_path / "model", tmp_path / "auto.toml"
    run("prepare", small_cohort, "--out", corpus)
    run("pretrain", corpus, "--steps", 2, "--save-every", 1, "--out", model)
    stack.write_text(f"auto.models = {[model.as_posix()]}")
    before = set(tmp_path.rglob("*"))
    for command in [
        ["audit", corpus, "--model", model / "steps" / "1", "--out", model],
        ["evaluate", corpus, "--model", f"random:{model}", "--out", model],
        ["fit", corpus, "--config", stack, "--out", model],
        ["run", corpus, "--out", corpus],
        ["pretrain", cohort / small_cohort.name, "--out", cohort],
    ]:
        with pytest.raises(SystemExit, match="2"):
            run(*command, "--overwrite")
        assert set(tmp_path.rglob("*")) >= before


def test_results_of_another_precision_are_not_taken_over(small_cohort, tmp_path, capsys):
    command = ["evaluate", small_cohort, "--model", "spectrum", "--folds", 2, "--out", tmp_path]
    run(*command, "--precision", "fp32")
    with pytest.raises(SystemExit, match="2"):
        run(*command, "--precision", "bf16")
    assert "precision (fp32, now bf16)" in capsys.readouterr().err
