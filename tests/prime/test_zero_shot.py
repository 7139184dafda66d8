"""evenband-base on simulated imagery, in which the rhythm and the eyes are planted apart."""

import json

import edfio
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import butter, sosfiltfilt

import evenband
from evenband import EvenbandError
from evenband.cli import main
from evenband.decoding.learners import zero_shot
from evenband.models.shipped import BASE, BASE_FOLDER

NAMES = ["C3", "Cz", "C4", "F7", "F8"]
KEYS = {"pattern": "{subject}.edf", "label": "events", "classes": {"1": "left", "2": "right"}}
SCORING = {"controls": "none", "folds": 2, "mode": "zero-shot", **KEYS}
HANDS = {side: f"imagined movement of the {side} hand" for side in ("left", "right")}


def write_people(folder, rhythm, eyes):
    """Imagining one hand weakens the rhythm over the other side; the eyes step the other way."""
    mu = butter(2, (9, 13), "band", fs=100, output="sos")
    for person in range(4):
        rng = np.random.default_rng(person)
        sides, trials = rng.permutation([0, 1] * 8), []
        for side in sides:
            waves = 40 * sosfiltfilt(mu, rng.normal(size=(len(NAMES), 500)))
            waves[2 - 2 * side] *= 1 - rhythm
            step = eyes * (2 * side - 1) * np.hanning(500) * np.array([[1], [0], [-1], [3], [-3]])
            trials.append(waves + step + 4 * rng.normal(size=waves.shape))
        signals = [
            edfio.EdfSignal(values, 100, label=name, physical_dimension="uV")
            for name, values in zip(NAMES, np.hstack(trials), strict=True)
        ]
        cues = [edfio.EdfAnnotation(5 * n, None, str(side + 1)) for n, side in enumerate(sides)]
        edfio.Edf(signals, annotations=cues).write(folder / f"0{person + 1}.edf")
    return folder


@pytest.fixture(scope="module")
def imagery(tmp_path_factory):
    return write_people(tmp_path_factory.mktemp("imagery"), rhythm=0.5, eyes=0)


def noise(*shape):
    return 20 * torch.randn(shape, generator=torch.Generator().manual_seed(0))


def accuracy(data, **keys):
    rows = evenband.predict(data, mode="zero-shot", **KEYS | keys)
    return (rows["prediction"] == rows["label"]).mean()


def test_the_rhythm_is_read_and_the_eyes_are_not(imagery, tmp_path):
    assert accuracy(imagery, pick=["C3", "Cz", "C4"]) > 0.9
    eyes = write_people(tmp_path, rhythm=0, eyes=30)
    assert 0.3 < accuracy(eyes) < 0.7


def test_the_words_decide_and_not_the_names(imagery):
    swapped = {"left": HANDS["right"], "RIGHT ": "Imagined movement of the left hand."}
    assert accuracy(imagery, descriptions=swapped) < 0.1
    reworded = {side: f"imagined slow movement of the {side} hand" for side in HANDS}
    assert accuracy(imagery, descriptions=reworded) > 0.9


def test_nothing_is_fitted(imagery, tmp_path):
    """The labels are wrong, and a fit would learn them. The stored decoder is the same one."""
    wrong = SCORING | {"classes": {"1": "right", "2": "left"}}
    row = evenband.fit(imagery, out=tmp_path, **wrong)["results"][0]
    assert (row["model"], row["mode"], row["overlap"]) == (BASE, "zero-shot", False)
    assert row["balanced_accuracy"] < 0.1
    stored, direct = (
        evenband.predict(imagery, tmp_path),
        evenband.predict(imagery, mode="zero-shot", **KEYS),
    )
    np.testing.assert_allclose(stored["p_left"], direct["p_left"], atol=1e-3)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"descriptions": {"left": "healthy", "right": "a patient"}}, "far from every task"),
        ({"descriptions": {s: w.replace("hand", "foot") for s, w in HANDS.items()}}, "far from"),
        ({"pick": ["F7", "F8"]}, "needs a channel among"),
        ({"pick": ["C3", "Cz"]}, "each side of the head"),
        ({"band": [1, 6]}, "8-30 Hz"),
    ],
)
def test_what_it_cannot_know_gets_no_answer(imagery, keys, cause):
    rows = evenband.predict(imagery, mode="zero-shot", **KEYS | keys)
    assert (rows["p_left"] == 0.5).all()
    assert rows["prediction"].isna().all()
    assert cause in rows["doubt"][0]


def test_far_words_are_named_in_every_output(imagery, tmp_path, capsys):
    task = tmp_path / "task.toml"
    task.write_text(
        f'data = "{imagery}"\npattern = "{{subject}}.edf"\nlabel = "events"\nfolds = 2\n'
        'instruction = "Is it a fruit?"\ndescriptions = { 1 = "a banana", 2 = "a spanner" }'
    )
    out = tmp_path / "out"
    main(["fit", str(task), "--mode", "zero-shot", "--controls", "none", "--out", str(out)])
    files = [(out / name).read_text() for name in ("results.json", "report.html", "decoder.json")]
    for text in (" ".join(capsys.readouterr().out.split()), *files):
        assert "No zero-shot answer" in text


def test_without_the_extra_known_words_work(imagery, monkeypatch, capsys):
    monkeypatch.setattr(zero_shot, "find_spec", lambda _: None)
    assert accuracy(imagery, descriptions=HANDS, instruction="anything") > 0.9
    assert accuracy(imagery, descriptions={"left": "sinister", "right": "dexter"}) > 0.9
    assert "The class names decided this" in capsys.readouterr().err
    with pytest.raises(EvenbandError, match=r"evenband\[text\]"):
        accuracy(imagery, classes={"1": "a", "2": "b"})


def test_mistakes_are_named(imagery):
    with pytest.raises(EvenbandError, match="`descriptions` has up"):
        evenband.evaluate(imagery, descriptions={"up": "above"}, **SCORING)
    with pytest.raises(EvenbandError, match="knows no words"):
        evenband.evaluate(imagery, "random:fame-tiny", **SCORING)


def test_a_mirrored_head_gets_the_mirrored_answer():
    encoder, signal = evenband.load(BASE), noise(4, 3, 800) * torch.tensor([[0.6], [1], [1]])
    margins = [
        encoder(signal, names)[:, 0, encoder.parts["answers"]][:, :2].diff()
        for names in (["C3", "Cz", "C4"], ["C4", "Cz", "C3"])
    ]
    assert margins[0].abs().max() > 0.05
    torch.testing.assert_close(margins[0], -margins[1], atol=0.03, rtol=0.1)


@pytest.mark.parametrize(
    ("names", "seconds"),
    [(["Fpz-Cz"], 30), (["F3-C3", "C3-P3"], 0.5), ([f"E{n}" for n in range(256)], 1.3)],
)
def test_any_cap_and_length(names, seconds):
    tokens = evenband.load(BASE)(noise(2, len(names), round(200 * seconds)), names)
    assert tokens.shape[:2] == (2, len(names))
    assert tokens.isfinite().all()


def test_reference_and_gain_change_no_answer():
    names = ["Fz", "C3", "Cz", "C4", "Pz", "O1", "O2", "T7", "T8"]
    encoder, signal = evenband.load(BASE), noise(2, 9, 800)
    tokens, answers = encoder(signal, names), encoder.parts["answers"]
    torch.testing.assert_close(encoder(signal - signal[:, :1], names), tokens, atol=0.02, rtol=0)
    louder = encoder(10 * signal, names)
    torch.testing.assert_close(louder[..., answers], tokens[..., answers], atol=0.01, rtol=0)


def test_it_is_small_and_names_no_folder():
    assert sum(path.stat().st_size for path in BASE_FOLDER.iterdir()) < 10e6
    config = json.loads((BASE_FOLDER / "config.json").read_text())
    assert not any(dataset["origins"] for dataset in config["trained_on"])


def test_it_is_the_default_of_embed_and_a_member_of_auto(imagery, tmp_path):
    default, named = (evenband.embed(imagery, *model, **KEYS) for model in ([], [BASE]))
    np.testing.assert_array_equal(*(np.stack(rows["embedding"]) for rows in (default, named)))
    evenband.evaluate(imagery, out=tmp_path, controls="none", folds=2, **KEYS)
    row = json.loads((tmp_path / "results.json").read_text())["results"][0]
    assert row["overlap"] is False  # although its people too are numbered from 01
    assert BASE in pd.DataFrame(chosen["models"] for chosen in row["chosen"])


def test_it_exports(tmp_path):
    onnxruntime, signal = pytest.importorskip("onnxruntime"), noise(3, len(NAMES), 1000)
    path = evenband.export(BASE, out=tmp_path / "base.onnx", ch_names=NAMES, window=5)
    (tokens,) = onnxruntime.InferenceSession(path).run(None, {"signal": signal.numpy()})
    np.testing.assert_allclose(tokens, evenband.load(BASE)(signal, NAMES).detach(), atol=5e-3)
