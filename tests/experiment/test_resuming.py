"""A resumed run equals a fresh one or is refused, and no file of a user's is lost."""

import json

import pytest
import torch
from data.eeg_files import noise, write_edf
from filelock import FileLock

import evenband
from evenband import EvenbandError
from evenband.cli import main
from evenband.data.opening import open_corpus
from evenband.experiment.study import Study
from evenband.report import _Page
from evenband.storage import write_text
from evenband.storage.folder import OutputFolder

KEYS = {"pattern": "**/{subject}_{label}.edf", "folds": 2, "window": 2, "precision": "fp32"}
SMALL = {"encoder": {"width": 16, "layers": 2, "heads": 2}}


@pytest.fixture(autouse=True)
def without_pages(monkeypatch):
    monkeypatch.setattr("evenband.report._page", lambda *_: _Page("", "", []))


@pytest.fixture
def data(tmp_path):
    for seed, (person, label) in enumerate((p, label) for p in range(4) for label in "ab"):
        write_edf(tmp_path / "data" / f"{person}_{label}.edf", [[1], [3], [1]] * noise(seed, 8))
    return tmp_path / "data"


def swap_two_rows(data, arguments):
    write_edf(data / "0_a.edf", ([[1], [3], [1]] * noise(0, 8))[[1, 0, 2]])


def retrain(data, arguments):
    with torch.no_grad():
        next(arguments["model"].parameters()).mul_(-1)


CHANGES = {
    "samples": swap_two_rows,
    "name": lambda data, _: (data / "0_a.edf").rename(data / "0_a.EDF"),
    "label": lambda data, _: (data / "0_a.edf").replace(data / "0_b.edf"),
    "files": lambda data, _: (data / "0_a.edf").unlink(),
    "weights": retrain,
    "layer": lambda _, arguments: arguments.update(model=arguments["model"].at_layer(1)),
    "band": lambda _, arguments: arguments.update(band=(4, 30)),
    "folds": lambda _, arguments: arguments.update(folds=4),
    "seed": lambda _, arguments: arguments.update(seed=1),
    "config": lambda _, arguments: arguments.update(config={"probe": {"poolings": ["mean"]}}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_after_a_change_a_run_is_refused_or_as_fresh(data, tmp_path, change):
    arguments = KEYS | {"model": evenband.load("random:fame-tiny", config=SMALL)}
    evenband.evaluate(data, out=tmp_path / "out", **arguments)
    CHANGES[change](data, arguments)
    with pytest.raises(EvenbandError, match="holds other results"):
        evenband.evaluate(data, out=tmp_path / "out", **arguments)
    replaced = evenband.evaluate(data, out=tmp_path / "out", overwrite=True, **arguments)
    assert replaced == evenband.evaluate(data, **arguments)


def test_a_corrected_file_does_not_leave_a_stale_embedding(data, tmp_path):
    evenband.embed(data, "bandpower", out=tmp_path / "e.npz")
    swap_two_rows(data, {})
    with pytest.raises(EvenbandError, match="exists"):
        evenband.embed(data, "bandpower", out=tmp_path / "e.npz")


def test_only_what_is_missing_or_damaged_is_computed_again(data, tmp_path, monkeypatch):
    first, scored = evenband.evaluate(data, "spectrum", out=tmp_path / "out", **KEYS), []
    kept = min((tmp_path / "out" / ".finished").iterdir())
    content = kept.read_bytes()
    kept.write_bytes(content[:600] + bytes(200) + content[800:])
    predictions = Study.predictions
    monkeypatch.setattr(Study, "predictions", lambda *a: scored.append(1) or predictions(*a))
    assert evenband.evaluate(data, "spectrum", out=tmp_path / "out", **KEYS) == first
    assert len(scored) == 1


def test_the_fingerprint_that_checkpoints_hold_stays_the_same(tmp_path):
    write_edf(tmp_path / "a.edf", noise(0, 8))
    assert open_corpus(tmp_path).files["fingerprint"].tolist() == ["0d7012e04e48a572ec80fa54"]


def test_overwrite_removes_only_what_was_written_and_is_unchanged(tmp_path):
    with OutputFolder.open(tmp_path, {"run": 1}, ["*.txt"], False) as output:
        for name in ("old.txt", "edited.txt"):
            output.write(name, write_text, "ours")
    for name in ("edited.txt", "added.txt"):
        (tmp_path / name).write_text("mine")
    for name in ("edited.txt", "added.txt"):
        with (
            pytest.raises(EvenbandError, match=name),
            OutputFolder.open(tmp_path, {}, [name], True),
        ):
            pass
    assert (tmp_path / "old.txt").exists()
    with OutputFolder.open(tmp_path, {"run": 2}, ["old.txt"], True):
        assert {p.name: p.read_text() for p in tmp_path.glob("*.txt")} == {
            "edited.txt": "mine",
            "added.txt": "mine",
        }


def test_what_a_killed_run_was_writing_is_its_own(tmp_path):
    with OutputFolder.open(tmp_path, {}, ["log"], False) as output, output.writing("log"):
        (tmp_path / "log").write_text("half")
        as_killed = (tmp_path / ".evenband.json").read_text()
    (tmp_path / ".evenband.json").write_text(as_killed)
    with OutputFolder.open(tmp_path, {}, ["log"], False) as output:
        assert output.has("log")


def test_a_second_run_in_one_folder_is_refused(data, tmp_path):
    with FileLock(tmp_path / "out" / ".evenband.running"):
        for command in (evenband.evaluate, evenband.fit, evenband.audit):
            with pytest.raises(EvenbandError, match="Another run"):
                command(data, "spectrum", out=tmp_path / "out", **KEYS)


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))


def test_damaged_weights_and_signals_are_refused(data, tmp_path):
    decoders = [tmp_path / name for name in ("spectrum", "bandpower")]
    for folder in decoders:
        evenband.fit(data, folder.name, out=folder, **KEYS)
    checkpoint = evenband.pretrain(data, out=tmp_path / "model", steps=1, config=SMALL)
    weights = bytearray((checkpoint / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(weights[:8], "little")
    first, _ = json.loads(weights[8:start])["encoder.time_table"]["data_offsets"]
    weights[start + first : start + first + 8] = bytes(8)
    (checkpoint / "model.safetensors").write_bytes(weights)
    zero_the_end(decoders[0] / "model.safetensors")
    for folder in (checkpoint, decoders[0]):
        with pytest.raises(EvenbandError, match="is damaged"):
            evenband.load(folder)
    (decoders[1] / "model.safetensors").replace(decoders[0] / "model.safetensors")
    with pytest.raises(EvenbandError, match="from one run"):
        evenband.load(decoders[0])

    evenband.prepare(data, out=tmp_path / "corpus")
    zero_the_end(min((tmp_path / "corpus").rglob("*.npy")))
    with pytest.raises(EvenbandError, match="is damaged"):
        evenband.load_windows(tmp_path / "corpus")


def test_a_holdout_is_drawn_from_files_shorter_than_the_default_window(tmp_path):
    for seed, (person, label) in enumerate((p, label) for p in range(4) for label in "ab"):
        write_edf(tmp_path / "data" / f"{person}_{label}.edf", noise(seed, 3))
    keys = {"pattern": KEYS["pattern"], "window": 2, "split": "holdout"}
    model = evenband.pretrain(tmp_path / "data", out=tmp_path / "m", steps=1, config=SMALL, **keys)
    assert evenband.evaluate(tmp_path / "data", model, **keys)["results"][0]["overlap"] is False


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("evaluate --out OUT", " The same command resumes."),
        ("evaluate --out OUT --overwrite", " The same command without --overwrite resumes."),
        ("embed --out OUT.npz", ""),
    ],
)
def test_ctrl_c_promises_to_resume_only_where_that_is_true(
    small_cohort, tmp_path, monkeypatch, capsys, command, advice
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("evenband.storage.output_file.OutputFile.writing", interrupt)
    monkeypatch.setattr(Study, "write", interrupt)
    name, *flags = (word.replace("OUT", str(tmp_path / "out")) for word in command.split())
    with pytest.raises(SystemExit, match="130"):
        main([name, str(small_cohort), "--model", "bandpower", *flags])
    assert capsys.readouterr().err.endswith(f"evenband: Stopped.{advice}\n")
