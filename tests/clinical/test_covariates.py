"""Age, sex and site: the table of groups, scores by subgroup, and the control."""

import pandas as pd
import pytest
from clinical.cohorts import row_of
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evenband
from evenband import EvenbandError
from evenband.cli import main
from evenband.data.columns import read_covariates
from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.evaluation.confounds import find_confounds


@pytest.fixture(scope="module")
def scored(clinic, tmp_path_factory):
    out, keys = tmp_path_factory.mktemp("scored"), {"label": "group", "controls": "none"}
    keys |= {"covariates": ["Age", "sex"], **clinic[1]}
    return out, evenband.evaluate(clinic[0], "waveform", out=out, **keys)


def test_the_groups_are_described_and_tested_as_scipy_does(clinic, scored):
    table, (age, sex) = pd.read_csv(clinic[1]["table"]), scored[1]["groups"]
    ages = dict(iter(table.groupby("group")["age"]))
    for name, own in ages.items():
        assert age["spread"][name] == pytest.approx({"n": 9, "mean": own.mean(), "sd": own.std()})
    assert age["p_value"] == pytest.approx(stats.mannwhitneyu(*ages.values()).pvalue)
    counts = pd.crosstab(table["sex"], table["group"])
    assert sex["counts"] == counts.to_dict("index")
    assert sex["p_value"] == pytest.approx(stats.fisher_exact(counts).pvalue)


def test_subgroups_are_scored_from_the_rows_of_people_csv(scored):
    people, found = (
        pd.read_csv(scored[0] / "people.csv"),
        row_of(scored[1], "waveform")["subgroups"],
    )
    for sex, own in people.groupby("sex"):
        expected = metrics.balanced_accuracy_score(own["label"], own["prediction"])
        assert found["sex"][sex]["balanced_accuracy"] == pytest.approx(expected)
        assert found["sex"][sex]["n_people"] == len(own)
    young, old = found["age"].values()
    assert (list(young["recall"]), list(old["recall"])) == (["control"], ["case"])
    assert "balanced_accuracy" not in young


def test_covariates_that_give_the_class_away_are_a_warning_and_never_the_best_model(scored):
    page = (scored[0] / "report.html").read_text()
    assert row_of(scored[1], "covariates")["per_person"]["balanced_accuracy"] > 0.8
    assert '<p class="warning">The covariates alone (age, sex) score' in page
    assert '<p class="answer">waveform has a balanced accuracy' in page


def test_the_control_is_fitted_in_each_fold_and_follows_the_table(clinic, tmp_path):
    table, out = pd.read_csv(clinic[1]["table"]), tmp_path / "out"
    keys = clinic[1] | {"table": tmp_path / "t.csv", "label": "age", "controls": "none"}
    table.to_csv(keys["table"], index=False)
    results = evenband.evaluate(clinic[0], "bandpower", out=out, covariates="shoe", **keys)
    rows = pd.read_csv(out / "predictions.csv").query("model == 'covariates'")
    people = rows.groupby("subject").first()
    ridge, folds = make_pipeline(StandardScaler(), Ridge()), PredefinedSplit(people["fold"])
    expected = cross_val_predict(ridge, table[["shoe"]], table["age"], cv=folds)
    assert list(people["prediction"]) == pytest.approx(expected)
    assert row_of(results, "covariates")["per_person"]["ci"][0] < 0
    table.assign(shoe=table["age"]).to_csv(keys["table"], index=False)
    with pytest.raises(EvenbandError, match="holds other results"):
        evenband.evaluate(clinic[0], "bandpower", out=out, covariates="shoe", **keys)


def test_a_decoders_folder_has_subgroups_but_nobodys_covariates(clinic, scored, tmp_path):
    folder, keys = clinic
    flags = [word for key, value in keys.items() for word in (f"--{key}", str(value))]
    flags += ["--label", "group", "--covariates", "age,sex", "--controls", "none"]
    main(["fit", str(folder), "--model", "waveform", "--out", str(tmp_path), *flags])
    people = pd.read_csv(tmp_path / "people.csv")
    assert not {"age", "sex"} & set(people)
    assert people["subject"].str.startswith("person ").all()
    stored = pd.read_json(tmp_path / "results.json", typ="series")
    ours, theirs = (row_of(each, "waveform")["subgroups"]["sex"] for each in (stored, scored[1]))
    assert ours["F"]["recall"] == pytest.approx(theirs["F"]["recall"])


def test_blank_cells_and_a_category_with_one_person_are_scored(clinic, tmp_path):
    table = pd.read_csv(clinic[1]["table"])
    table["site"] = [1] * 8 + [2] * 7 + [3, None, None]
    table.loc[:3, "shoe"] = None
    table.to_csv(tmp_path / "t.csv", index=False)
    keys = clinic[1] | {"table": tmp_path / "t.csv", "label": "group", "controls": "none"}
    results = evenband.evaluate(clinic[0], "bandpower", covariates=["site", "shoe"], **keys)
    found = results["results"][0]["subgroups"]
    assert [each["n_people"] for each in found["site"].values()] == [8, 7, 1, 2]
    assert found["shoe"]["unknown"]["n_people"] == 4


@pytest.mark.parametrize(
    ("name", "message"), [("height", "is no column. Use some of"), ("group", "is the label itself")]
)
def test_a_wrong_covariate_is_named(clinic, name, message):
    with pytest.raises(EvenbandError, match=f'people.csv: the covariate "{name}" {message}'):
        evenband.evaluate(clinic[0], "bandpower", label="group", covariates=[name], **clinic[1])


def test_a_corpus_holds_only_the_columns_that_its_task_uses(clinic, tmp_path, capsys):
    table, corpus = pd.read_csv(clinic[1]["table"]), tmp_path / "corpus"
    table = table.assign(name="Erika Mustermann", ward=table["group"] + " ward")
    table.to_csv(path := tmp_path / "t.csv", index=False)
    keys = clinic[1] | {"table": path, "label": "Group", "covariates": ["Sex"]}
    evenband.prepare(clinic[0], out=corpus, **keys)
    assert not any(b"Mustermann" in f.read_bytes() for f in corpus.rglob("*") if f.is_file())

    def confounds(**keys):
        opened = open_corpus(corpus, **keys)
        assert read_covariates(opened)["sex"].tolist() == table["sex"].tolist()
        return [each.name for each in find_confounds(opened, labelled_windows(opened))]

    assert "ward (of the table)" in confounds()
    moved = path.rename(tmp_path / "moved.csv")
    assert "ward (of the table)" not in confounds()
    assert "give --table" in capsys.readouterr().err
    assert "ward (of the table)" in confounds(table=moved)
    table.assign(group=table["group"].to_numpy()[::-1]).to_csv(path, index=False)
    assert open_corpus(corpus).fingerprint == open_corpus(corpus, table=moved).fingerprint
