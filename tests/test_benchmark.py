import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evenband
from evenband import EvenbandError
from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.data.splits import make_folds
from evenband.data.task import Task
from evenband.decoding.embedder import Embedder
from evenband.decoding.input_spec import InputSpec
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_model
from evenband.experiment.sources import Context
from evenband.suites import statistics
from evenband.suites.cells import Planner
from evenband.suites.conditions import cost, fewer_labels, without_channels
from evenband.suites.pooling import Noisy, share_of
from evenband.suites.suite import PretrainingData, Suite

STUDIES = sorted((Path(__file__).parents[1] / "studies").glob("*.toml"))
SMALL = "task.folds = 2\ntraining.steps = 2\nencoder = { width = 16, layers = 1 }\n"
BRIEF_AUDIT = "[audit]\nwindows = 40\nsteps = 0\nsimilarity_windows = 8\n"


@pytest.fixture
def bench(tmp_path, small_cohort):
    def run(text, **keywords):
        (tmp_path / "suite.toml").write_text(text, encoding="utf-8")
        keywords = {"data": small_cohort, "out": tmp_path / "out"} | keywords
        return evenband.benchmark(tmp_path / "suite.toml", **keywords)

    return run


@pytest.fixture(scope="module")
def other_cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    return evenband.simulate(folder, subjects=4, minutes=1, channels=6, seed=1)


def cells(folder):
    return {path.name: path.stat().st_ino for path in (folder / "out" / "cells").iterdir()}


def planned(path, text, data):
    if text is not None:
        path.write_text(text)
    suite = Suite.read(path)
    return Planner(suite, suite.named_tasks(data), Job.make(0, "cpu", "fp32", None), {})


def test_a_cell_scores_as_evaluate_does_and_the_tables_agree(bench, small_cohort, tmp_path):
    found = bench(
        f'models = ["fame-tiny"]\nseeds = 2\n{SMALL}[variants."=1+1"]\nmodel = "spectrum"'
    )
    config = {"encoder": {"width": 16, "layers": 1}}
    alone = evenband.evaluate(small_cohort, "fame-tiny", seeds=2, steps=2, folds=2, config=config)
    expected = {result["model"]: result for result in alone["results"]}
    fame, spectrum = found["results"]
    for key in ("balanced_accuracy", "auroc", "ci", "sd"):
        assert fame[key] == pytest.approx(expected["fame-tiny"][key])
        assert spectrum[key] == pytest.approx(expected["spectrum"][key])
    (pair,) = (
        c for c in alone["comparisons"] if {c["model"], c["against"]} == {"fame-tiny", "spectrum"}
    )
    ours = found["comparisons"][0]["tasks"][0]
    assert ours["difference"] == fame["balanced_accuracy"] - spectrum["balanced_accuracy"]
    assert np.ptp(ours["ci"]) == pytest.approx(np.ptp(pair["ci"]))

    out = tmp_path / "out"
    assert json.loads((out / "benchmark.json").read_text()) == found
    table = pd.read_csv(out / "tables" / "scores.csv", index_col="model")["balanced_accuracy"]
    assert table.to_dict() == pytest.approx(
        {"fame-tiny": fame["balanced_accuracy"], "'=1+1": spectrum["balanced_accuracy"]}
    )
    for name in ("report.html", "tables/scores.md", "tables/scores.tex"):
        assert f"{fame['balanced_accuracy']:.3f}" in (out / name).read_text(encoding="utf-8")
    assert "1 simulated task" in found["summary"][0]
    assert spectrum["flops"] is None


@pytest.mark.parametrize("seconds", [1, 20])  # large products take another kernel
def test_flops_are_those_of_the_transformer(small_cohort, seconds):
    windows = labelled_windows(open_corpus(small_cohort, window=seconds))
    job = Job.make(0, "cpu", "fp32", {"window": seconds})
    encoder = resolve_model("random:fame-tiny", job).source.encoder(
        Context(job, open_corpus(small_cohort))
    )
    # A tokenizer; then in three of the four blocks, projections, feed-forward and attention.
    tokens, width = 6 * seconds, 128
    products = tokens * 200 * width + 3 * (tokens * (4 + 8) * width**2 + 2 * tokens**2 * width)
    assert cost(Embedder.of(encoder, "mean", InputSpec.of(windows, Task())), windows)[
        1
    ] == pytest.approx(2 * products, rel=0.01)


def test_only_new_or_changed_cells_are_computed(bench, tmp_path):
    first = bench(f'models = ["random:fame-tiny"]\n{SMALL}')
    before = cells(tmp_path)
    grown = f'models = ["random:fame-tiny", "bandpower"]\nseeds = 2\n{SMALL}'
    bench(grown)
    after = cells(tmp_path)
    assert before.items() < after.items()
    assert len(after) == 3  # a second seed of the encoder, and the baseline once

    narrower = bench(grown.replace("width = 16", "width = 8"))
    assert len(cells(tmp_path)) == 5
    assert narrower["results"][0]["parameters"] < first["results"][0]["parameters"]

    with pytest.raises(EvenbandError, match="--overwrite"):
        bench(grown, seed=5)
    (tmp_path / "out" / "tables" / "mine.csv").write_text("kept")
    bench(f'models = ["bandpower"]\n{SMALL}', seed=5, overwrite=True)
    assert len(cells(tmp_path)) == 1
    tables = {path.stem for path in (tmp_path / "out" / "tables").iterdir()}
    assert tables == {"mine", "scores", "metrics"}


@pytest.mark.parametrize(
    "change",
    [
        'mode = "finetune"',
        "labelled = 0.5",
        "drop_channels = 0.1",
        "window = 2",
        "task.window = 2",
        "objective.mask = 0.25",
        "training.steps = 7",
        'probe.poolings = ["mean"]',
        'select.layers = "all"',
        "pretraining.share = 0.5",
        "pretraining.noisy = 0.5",
        "pretraining.seed = 3",
        "pretraining.task.band = [1, 40]",
    ],
)
def test_every_setting_names_another_cell(tmp_path, small_cohort, change):
    text = f'models = ["fame-tiny"]\n[variants.changed]\nmodel = "fame-tiny"\n{change}'
    planner = planned(tmp_path / "suite.toml", text, small_cohort)
    plain, changed = (planner.entries(name)[0] for name in ("fame-tiny", "changed"))
    assert plain.score_key(0) != changed.score_key(0)


def test_shared_pretraining_holds_no_test_subject_of_any_task(tmp_path, small_cohort, other_cohort):
    # One dataset under two splits, one of its files under another name, and a second dataset.
    shutil.copytree(small_cohort.parent, tmp_path / "first")
    (tmp_path / "extra").mkdir()
    shutil.copy(min(small_cohort.parent.glob("*.edf")), tmp_path / "extra" / "renamed.edf")
    text = f"""
        models = ["fame-tiny"]
        pretraining.data = ["extra", "tasks"]
        tasks = [
            {{ data = "first/simulated.toml", folds = 3 }},
            {{ data = "first/simulated.toml", name = "again", split = "holdout", window = 2 }},
            {{ data = {json.dumps(str(other_cohort))}, name = "other", folds = 2 }},
        ]
    """
    entries = planned(tmp_path / "suite.toml", text, None).entries("fame-tiny")
    assert [entry.task for entry in entries] == ["simulated", "again", "other"]
    used = {}
    for entry in entries:
        files = entry.corpus.files
        for number, fold in enumerate(entry.study.folds):
            context = Context(
                entry.job, entry.corpus, fold if entry.model.source.depends_on_fold else None
            )
            corpora, allowed = entry.model.source.data(entry.corpus, context)
            seen = {
                fingerprint
                for corpus, mask in zip(corpora, allowed, strict=True)
                for fingerprint in corpus.recordings["fingerprint"][mask]
            }
            assert seen.isdisjoint(files["fingerprint"][files["subject"].isin(fold.test)])
            assert seen & set(files["fingerprint"])
            assert used.setdefault(number, seen) == seen


def test_tasks_share_their_encoders(bench, small_cohort, other_cohort):
    cache = Path(os.environ["EVENBAND_CACHE"]) / "pretrained"
    before = set(cache.glob("*"))
    text = f'models = ["mae-tiny"]\nseeds = 2\n{SMALL}[pretraining]\nseed = 0\nnoisy = 0.5\n'
    found = bench(f'{text}data = "tasks"', data=[small_cohort, other_cohort])
    runs = [json.loads((run / "config.json").read_text()) for run in set(cache.glob("*")) - before]
    assert [len(run["trained_on"]) for run in runs] == [2, 2]  # one a fold, on both datasets
    assert [result["pretraining_hours"] * 60 for result in found["results"]] == pytest.approx(
        [5, 5]
    )

    before = set(cache.glob("*"))
    outside = bench(f"{text}data = {json.dumps(str(other_cohort))}")
    assert len(set(cache.glob("*")) - before) == 1  # it holds no test recording
    # Both count their people from 01. As two tasks, each fold leaves the same numbers out of both.
    assert [result["overlap"] for result in outside["results"]] == ["unknown"]
    assert [result["overlap"] for result in found["results"]] == [False, False]


def test_sweeps_reuse_the_plain_cell(bench, tmp_path):
    sweeps = """
        [[sweeps]]
        key = "drop_channels"
        values = [0, 0.5]
        [[sweeps]]
        key = "labelled"
        values = [0.25, 1.0]
        [[sweeps]]
        key = "task"
        values = [{ window = 2 }, { window = 4 }]
    """
    found = bench(f'models = ["riemann"]\n{SMALL}{sweeps}')
    (plain,) = found["results"]
    (whole, dropped), (few, all_), (short, long) = (sweep["results"] for sweep in found["sweeps"])
    assert whole["cells"] == all_["cells"] == long["cells"] == plain["cells"]
    assert (few["n_labelled"], short["point"]) == (10, "window 2")
    with_all, with_half, with_few = (
        pd.read_parquet(tmp_path / "out" / result["cells"][0]) for result in (plain, dropped, few)
    )
    for changed in (with_half, with_few):
        assert changed[["recording", "onset"]].equals(with_all[["recording", "onset"]])
        assert not np.allclose(changed.filter(like="p_"), with_all.filter(like="p_"))
    assert len(pd.read_csv(tmp_path / "out" / "tables" / "sweeps.csv")) == 6


def test_smaller_shares_lie_within_larger_ones(small_cohort):
    corpus = open_corpus(small_cohort)
    windows = labelled_windows(corpus)
    table, fold = windows.table, make_folds(windows.table, corpus.task)[0]
    few, more = (fewer_labels(fold, table, share, 0).rows(table, "train") for share in (0.25, 0.5))
    assert set(few) < set(more) < set(fold.rows(table, "train"))
    assert table["label"].iloc[more].value_counts().tolist() == [14, 14]

    everything = np.ones(len(corpus.recordings), bool)
    third, half = (share_of(corpus, everything, share, 0) for share in (1 / 3, 1 / 2))
    assert corpus.recordings["subject"][third].value_counts().tolist() == [2, 2]
    assert (half.sum(), (third & half).sum()) == (6, 4)

    light, heavy = (without_channels(windows, share, 0) for share in (0.2, 0.5))
    for row in range(0, len(windows), 7):
        whole, some, fewer = (
            dict(zip(w.montages[w.table["montage"][row]].ch_names, w.read([row])[0], strict=True))
            for w in (windows, light, heavy)
        )
        assert fewer.keys() <= some.keys()
        assert abs(len(fewer) - len(whole) / 2) < 1
        assert all(np.array_equal(values, whole[name]) for name, values in fewer.items())


def test_noise_reaches_its_share_of_windows_at_its_level(small_cohort):
    corpus = open_corpus(small_cohort)
    noisy = Noisy(corpus, PretrainingData(noisy=0.3, noise=2), 0)
    pairs = [(corpus.read(0, start, 800), noisy.read(0, start, 800)) for start in range(300)]
    levels = np.array([(changed - clean).std() / clean.std() for clean, changed in pairs])
    assert (levels > 0).mean() == pytest.approx(0.3, abs=0.08)
    assert levels[levels > 0] == pytest.approx(2, rel=0.06)


def test_a_checkpoint_that_saw_the_test_subjects_is_refused_or_marked(
    bench, small_cohort, tmp_path
):
    config = {"encoder": {"width": 16, "layers": 1}}
    evenband.pretrain(small_cohort, out=tmp_path / "mine", steps=1, config=config)
    text = 'models = ["mine", "random:mine"]\ntask.folds = 2\n'
    with pytest.raises(EvenbandError, match="allow_overlap = true"):
        bench(text)
    found = bench(f"{text}allow_overlap = true")
    assert [result["overlap"] for result in found["results"]] == [True, False]
    assert "may be inflated: mine." in found["warnings"][-1]
    for name in ("scores", "metrics", "differences"):
        assert "†" in (tmp_path / "out" / "tables" / f"{name}.md").read_text(encoding="utf-8")


def test_an_audit_alone_needs_no_labels(bench, small_cohort):
    sweep = '[[sweeps]]\nkey = "encoder.width"\nvalues = [16, 128]'
    text = f'models = ["random:fame-tiny"]\nscore = false\n{SMALL}{BRIEF_AUDIT}{sweep}'
    found = bench(text, data=small_cohort.parent)
    narrow, wide = (row for row in found["sweeps"][0]["bias"] if row["target"] == "waveform")
    assert found["results"] == []
    assert wide["recovered_mean"] > narrow["recovered_mean"] == found["bias"][0]["recovered_mean"]


def test_bias_is_correlated_with_the_score(bench, tmp_path):
    variants = "".join(
        f'[variants.w{width}]\nmodel = "random:fame-tiny"\nencoder.width = {width}\n'
        for width in (32, 64, 128)
    )
    found = bench(f'models = ["fame-tiny"]\n{SMALL}{BRIEF_AUDIT}without = ["w64"]\n{variants}')
    recovered = [audit["waveform"]["recovered_mean"] for audit in found["audits"]]
    expected = stats.pearsonr(recovered, [r["balanced_accuracy"] for r in found["results"]])
    table = pd.read_csv(tmp_path / "out" / "tables" / "correlations.csv")
    rows = table.query("target == 'waveform' and metric == 'recovered_mean'")
    assert rows["n"].tolist() == [4, 3]
    assert rows[["r", "ci_low", "ci_high"]].iloc[0].tolist() == pytest.approx(
        [expected.statistic, *expected.confidence_interval()]
    )


def test_correlations_keep_read_outs_apart_and_skip_missing_verdicts():
    models = {"a": "tokens", "b": "tokens", "c": "tokens", "d": "pooled", "none": "tokens"}
    bias = [
        {"model": name, "task": "t", "readout": readout, "target": "power"}
        | dict.fromkeys(statistics.BIAS_METRICS, None if name == "none" else place)
        for place, (name, readout) in enumerate(models.items())
    ]
    results = [{"model": name, "task": "t", "kappa": -n} for n, name in enumerate(models)]
    found = statistics.correlations(bias, results, "kappa", [])
    assert [(c["readout"], c["n"], c["r"]) for c in found if c["metric"] == "b_low"] == [
        ("tokens", 3, pytest.approx(-1)),
        ("pooled", 1, None),
    ]


def test_ranks_share_ties_and_the_mean_difference_has_students_interval():
    scores = {"a": [0.9, 0.5], "b": [0.9, 0.6], "c": [0.1, 0.7]}
    results = [{"model": m, "task": t, "x": x} for m in scores for t, x in enumerate(scores[m])]
    places = [(p["model"], p["wins"], p["mean_rank"]) for p in statistics.ranking(results, "x")]
    assert places == [("b", 1, 1.75), ("c", 1, 2.0), ("a", 1, 2.25)]
    found = statistics.over_tasks([0.1, -0.02, 0.0, 0.05])
    assert (found["wins"], found["losses"]) == (2, 1)
    expected = stats.ttest_1samp([0.1, -0.02, 0.0, 0.05], 0).confidence_interval()
    assert found["ci"] == pytest.approx(list(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no model"),
        ('models = ["spectrum"]\nseed = 3', "`seed` is not a known key"),
        ('models = ["spectrum"]\nseeds = 0', "seeds"),
        ('models = ["spectrum", "spectrum"]', "listed twice"),
        ('models = ["spectrum", "fame-tinny"]', "Did you mean fame-tiny"),
        ('models = ["spectrum"]\ncompare = [["spectrum", "mae"]]', "`compare` names mae"),
        ('models = ["spectrum"]\nmetric = "acc"', "Use one of balanced_accuracy"),
        ('models = ["spectrum"]\ndrop_channels = 30', "less than 1"),
        ('models = ["spectrum"]\ntask.fold = 3', "`fold` is not a known key"),
        ("[variants.x]\nlabelled = 0.5", "needs a line like model"),
        ('[variants.x]\nmodel = "fame-tiny"\nobjective.masks = 0.5', "x on simulated.*`masks`"),
        ('models = ["spectrum"]\n[[sweeps]]\nkey = "labeled"\nvalues = [1]', "`labeled` is not"),
        ('models = ["spectrum"]\n[[sweeps]]\nkey = "labelled"\nvalues = [1, 1.0]', "once"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(bench, tmp_path, text, message):
    with pytest.raises(EvenbandError, match=rf"suite\.toml.*{message}"):
        bench(text)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("study", STUDIES, ids=lambda path: path.stem)
def test_every_study_can_be_planned_on_any_data(study, small_cohort):
    suite = Suite.read(study)
    if isinstance(suite.settings.get("task", {}).get("split"), dict):
        pytest.skip("It lists the subjects of one dataset.")
    planner = planned(study, None, small_cohort)
    assert all(planner.entries(name) for name in suite.names)
    for sweep in suite.sweeps:
        name = (sweep.models or suite.names)[0]
        assert all(planner.entries(name, "", sweep.changes(value)) for value in sweep.values)
