import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest

import evenband
from evenband.data.target import Target
from evenband.decoding.predictions import prediction_table
from evenband.evaluation.scoring import chance, score
from evenband.evaluation.uncertainty import paired_difference
from evenband.report import _page, formats, verdict
from evenband.report.page import Cell, Table, label, plot, render
from evenband.report.pretraining import read_curves
from evenband.results.scores import Results

ODD = ["<b>bold</b> & co", r"$\frac{a$ 50%", "_安静 हि", "bell\x07"]


class Page(HTMLParser):
    """What a browser would show: the page's text, its tags, and the text of each plot."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.plots, self.links = "", set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        if tag == "img":
            svg = base64.b64decode(dict(attrs)["src"].partition(",")[2])
            self.plots.append(" ".join(ElementTree.fromstring(svg).itertext()))

    def handle_data(self, data):
        self.text += data + " "


def results(accuracies, classes=("a", "b"), n_subjects=8, per_subject=40, seeds=(0,), fixed=False):
    """results.json for models that are right as often as `accuracies` says."""
    random, classes = np.random.default_rng(0), list(classes)
    subjects = np.repeat(np.arange(n_subjects), per_subject)
    truth = (subjects if fixed else np.arange(len(subjects))) % len(classes)
    table = pd.DataFrame(
        {
            "recording": [f"{subject}-{n % 3}.edf" for n, subject in enumerate(subjects)],
            "subject": [f"S{subject}" for subject in subjects],
            "onset": np.arange(len(subjects)),
            "label": np.array(classes, object)[truth],
        }
    )

    def run(accuracy, seed):
        is_right = random.permutation(len(truth)) < accuracy * len(truth)
        guess = np.where(is_right, truth, (truth + 1) % len(classes))
        return prediction_table(table, np.eye(len(classes))[guess], Target(classes)).assign(
            seed=seed, fold=0
        )

    frames = {m: pd.concat(run(a, seed) for seed in seeds) for m, a in accuracies.items()}
    about = {"mode": "probe", "overlap": False, "chosen": [{"epoch": 3}], "remarks": []}
    found = [
        {
            "model": name,
            "role": "encoder",
            "twin_of": name[7:] or None,
            **about,
            **score(frame, Target(classes)).content(),
        }
        for name, frame in frames.items()
    ]
    guess = {"model": "chance", "role": "chance", "mode": "probe", "overlap": False}
    return {
        "results": [*found, guess | chance(run(1, 0), Target(classes)).content()],
        "comparisons": [
            {"model": first, "against": second}
            | dict(
                zip(
                    ("difference", "ci"),
                    paired_difference(frames[first], frames[second]),
                    strict=True,
                )
            )
            for first in frames
            for second in frames
            if first < second
        ],
        "classes": classes,
        "unit": "subject",
        "folds": [{"train": ["S0"], "validation": [], "test": list(table["subject"].unique())}],
        "seeds": list(seeds),
        "data": {"name": "data", "fingerprint": "f", "simulated": False},
        **{key: {} for key in ("task", "config", "versions", "models")},
        **{"seed": 0, "device": "cpu", "precision": "fp32"},
    }


def report(folder, files):
    return render(*_page(folder, files))


def page_of(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return Page(report(folder, [path.name for path in folder.iterdir()]))


@pytest.fixture(scope="module")
def run(small_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    config = {"encoder": {"width": 16, "layers": 1}, "audit": {"windows": 40, "steps": 0}}
    evenband.run(small_cohort, out=folder, steps=3, folds=2, config=config)
    return folder


@pytest.fixture
def stored(run):
    return {path.stem: json.loads(path.read_text()) for path in run.glob("[!.]*.json")}


def test_a_run_gives_one_offline_page_with_its_scores(run, stored):
    page = Page((run / "report.html").read_text(encoding="utf-8"))
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert not page.tags & {"script", "link"}
    best = max(stored["results"]["results"][:-1], key=lambda result: result["balanced_accuracy"])
    assert f"The best model is {best['model']}" in page.text
    assert f"{best['balanced_accuracy']:.3f}" in page.text
    assert "12 simulated recordings of 6 subjects" in page.text
    assert "its untrained twin" in page.text
    for words in ("Power spectrum", "By band", "predicted", "Balanced accuracy", "Mean recall"):
        assert any(words in text for text in page.plots)
    assert not any("Parts of the loss" in text for text in page.plots)  # FAME has only bands


def test_a_run_leaves_a_decoder(run, small_cohort, stored):
    rows = evenband.predict(small_cohort, run)
    assert rows.equals(evenband.predict(small_cohort, run / "decoder"))
    assert (rows["prediction"] == rows["label"]).mean() > 0.6
    scores = {row["model"]: row["balanced_accuracy"] for row in stored["results"]["results"]}
    assert evenband.load(run / "decoder").score["balanced_accuracy"] == scores["auto"]


def test_files_that_the_command_did_not_write_are_ignored(tmp_path, stored):
    (tmp_path / "results.json").write_text("someone else's")
    (tmp_path / "data.json").write_text(json.dumps(stored["data"]))
    page = Page(report(tmp_path, ["data.json"]))
    assert "6 subjects" in page.text
    assert "Scores" not in page.text


def test_skipped_files_and_both_copies_are_named_as_text(tmp_path, stored):
    copy = {"files": ["a/x.edf", "b/x.edf"], "counted": None, "subjects": "ab", "contested": True}
    dataset = stored["data"]["datasets"][0] | {
        "simulated": False,
        "skipped": [{"recording": ODD[0], "reason": "It is cut short."}],
        "copies": [copy],
        "spectrum_by_class": {name: [n] * 101 for n, name in enumerate(ODD)},
    }
    page = page_of(tmp_path, data={"datasets": [dataset]})
    assert re.search(rf"{ODD[0]}\s+It is cut short", page.text)
    assert "a/x.edf = b/x.edf" in page.text
    assert "Simulated data" not in page.text
    assert "b" not in page.tags
    assert all(name in page.plots[0] for name in ODD[:3])


def test_models_and_classes_stay_text(tmp_path):
    page = page_of(tmp_path, results=results(dict.fromkeys(ODD, 0.7), classes=ODD))
    assert all(name in page.text for name in ODD)
    assert all(name in page.plots[0] for name in ODD[:3])


@pytest.mark.parametrize(
    ("accuracies", "expected"),
    [
        ({"m": 0.95, "random:m": 0.55}, ["is m,", "do not overlap", "Pretraining helped"]),
        ({"m": 0.55, "random:m": 0.95}, ["is random:m,", "Pretraining did harm"]),
        ({"m": 0.71, "random:m": 0.7}, ["their intervals overlap", "no clear difference"]),
        ({"m": 0.5, "n": 0.5}, ["No model is clearly above chance"]),
        ({"m": 1, "n": 1}, ["m ties with n"]),
        ({"m": 0.9}, ["m has a balanced accuracy"]),
    ],
)
def test_the_opening_claims_what_the_intervals_allow(accuracies, expected):
    said = " ".join(verdict.sentences(Results(**results(accuracies))))
    assert [words for words in expected if words not in said] == []


def test_a_decoders_page_opens_with_its_own_score_not_the_best(tmp_path):
    content = results({"own": 0.6, "better": 0.9})
    content["data"] = {"name": "training data", "fingerprint": "f", "simulated": True}
    page = page_of(tmp_path, results=content, decoder={})
    assert re.search(r"apart with own: .* is 0\.600 .*The best model is better", page.text, re.S)
    assert "Simulated data:" in page.text


def test_one_subject_says_nothing_of_other_people(tmp_path):
    page = page_of(tmp_path, results=results({"m": 0.8}, n_subjects=1))
    assert "intervals are over recordings and say nothing of other people" in page.text
    assert "0-2.edf" in page.text


def test_overlap_is_marked_in_words_tables_and_plots(tmp_path):
    content = results({"seen": 0.9, "fair": 0.6})
    content["results"][0]["overlap"] = True
    page = page_of(tmp_path, results=content)
    assert "may be inflated: seen." in page.text
    assert all("seen †" in text and "fair †" not in text for text in (page.text, *page.plots))


def test_a_large_cohort_with_many_classes_and_seeds_stays_small(tmp_path):
    classes = [f"diagnosis {n}" for n in range(20)]
    content = results({"m": 0.6, "n": 0.4}, classes, 2000, 2, seeds=(0, 1), fixed=True)
    page = page_of(tmp_path, results=content)
    assert all(words in page.text for words in ("S1999", "20. diagnosis 19", "Seed 1", " ±"))
    assert "One prediction a person" in page.text
    assert len(report(tmp_path, ["results.json"])) < 600_000


def write_log(path, n_steps, parts):
    with path.open("w") as log:
        for step in range(1, n_steps + 1):
            losses = dict.fromkeys(["loss", *parts], 2 - step / n_steps) | {"band/45-99": None}
            held = {f"held_out/{key}": value for key, value in losses.items() if step % 997 == 1}
            log.write(json.dumps({"step": step, "seconds": 0.5, **losses, **held}) + "\n")


def test_a_long_log_is_thinned_and_keeps_every_held_out_loss(tmp_path):
    write_log(tmp_path / "metrics.jsonl", 30_000, [])
    curves = read_curves(tmp_path / "metrics.jsonl", 30_000)
    assert len(curves.training) == 200
    assert np.allclose(curves.training["loss"], 2 - curves.training.index / 30_000)
    assert list(curves.held_out.index) == list(range(1, 30_000, 997))


@pytest.mark.parametrize(
    ("n_steps", "parts", "shown"),
    [
        (1000, [f"band/{low}-{low + 1}" for low in range(1, 45)], "41-42 Hz"),
        (1, ["reconstruction", "separation"], "separation"),
    ],
)
def test_any_parts_of_a_loss_are_drawn_without_an_example(tmp_path, stored, n_steps, parts, shown):
    write_log(tmp_path / "metrics.jsonl", n_steps, parts)
    page = page_of(tmp_path, config=stored["config"] | {"steps": n_steps}, example=None)
    (losses,) = page.plots
    assert shown in losses
    assert "45-99" not in losses


def test_plots_neither_use_nor_change_the_callers_style():
    with matplotlib.rc_context({"text.usetex": True}):
        before = dict(matplotlib.rcParams)
        drawn = plot(lambda figure: figure.subplots().set_title(label("$a_b$")), "")
        assert dict(matplotlib.rcParams) == before
    assert b">$a_b$<" in drawn.svg


def test_markdown_and_latex_keep_text_as_text():
    table = Table(["Model", "x|y"], [["[a]_1 \\input{f}\n50% <i>", Cell("0.5 ± 0.1", True)]], "#$")
    assert formats.markdown(table).splitlines()[:3] == [
        r"| Model | x\|y |",
        "| :-- | --: |",
        r"| \[a\]\_1 \\input{f} 50% \<i\> | **0.5 ± 0.1** |",
    ]
    lines = formats.latex(table).splitlines()
    assert r"\caption{\#\$}" in lines
    assert (
        r"{[}a{]}\_1 \textbackslash{}input\{f\} 50\% \textless{}i\textgreater{} & "
        r"\textbf{0.5 \textpm{} 0.1} \\"
    ) in lines
