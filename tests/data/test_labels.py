import pandas as pd
import pytest
from data.eeg_files import write_edf, write_edfs

from evenband.api.data import load_windows
from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.errors import EvenbandError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_edfs(tmp_path_factory.mktemp("eeg"), "S007.edf", "S008.edf", "S010.edf")


@pytest.fixture
def with_table(folder, tmp_path):
    def opened(text, **keys):
        (tmp_path / "labels.csv").write_bytes(text.encode())
        keys = {"pattern": "S{subject}.edf", "label": "group"} | keys
        return open_corpus(folder, table=tmp_path / "labels.csv", **keys).recordings

    return opened


@pytest.mark.parametrize(
    "text",
    [
        "subject,group\n007,a\n008,b\n010,a\n",
        "\ufeffSubject ID;Group;Age\r\n10;a;1,5\r\n;;\r\n 8 ; b ;2,5\r\n7;a;3\r\n",
        "Study of 2024\n\nparticipant_id,group\nsub-07,a\nsub-08,b\nsub-10,a\n",
        "no,subject,group\n1,7.0,a\n2,8.0,b\n3,10.0,a\n4,10.0,A\n",
        "file,group\nS007.edf,a\ns008,b\nC:\\eeg\\S010.EDF,a\n",
    ],
)
def test_tables_as_people_save_them(with_table, text):
    assert with_table(text)["label"].str.lower().tolist() == ["a", "b", "a"]


def test_excel_and_numeric_classes(folder, tmp_path):
    table = tmp_path / "labels.xlsx"
    pd.DataFrame({"Subject": [7, 8, 10], "ill": [1.0, 0.0, None]}).to_excel(table, index=False)
    classes = {1: "patient", 0: "control"}
    w = load_windows(folder, pattern="S{subject}.edf", table=table, label="ill", classes=classes)
    assert w.classes == ["patient", "control"]
    assert dict(zip(w.subjects, w.y, strict=True)) == {"007": "patient", "008": "control"}


@pytest.mark.parametrize(("usual", "other"), [("ill", "Ill"), ("ill", "ill."), ("1.5", "1.50E+00")])
def test_one_class_in_two_spellings_is_one_class(with_table, usual, other):
    text = f"subject,group\n7,{other}\n8,{usual}\n10,{usual}\n"
    assert with_table(text)["label"].tolist() == [usual] * 3
    assert with_table(text, classes={usual: "x"})["label"].tolist() == ["x"] * 3


def test_an_unused_participants_table_stops_nothing(tmp_path):
    write_edfs(tmp_path, "a.edf")
    (tmp_path / "participants.tsv").write_text("participant_id\tage\nsub-01\t3\n")
    assert len(load_windows(tmp_path)) == 3


def test_a_table_of_files_names_the_subjects(with_table):
    text = "file,subject,group\nS007,ann,a\nS008,ann,b\nS010,bo,a\n"
    assert with_table(text, pattern=None)["subject"].tolist() == ["ann", "ann", "bo"]


def test_a_subject_missing_from_the_table_is_reported(with_table, capsys):
    assert with_table("subject,group\n7,a\n8,n/a\n")["label"].tolist() == ["a", None, None]
    assert "Not in the table: 010" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("subject,group\n7,a\n007,b\n", {}, "differ in label"),
        ("subject,age\n7,30\n", {}, 'no column "group"'),
        ("number,group\n7,patient\n8,a\n", {}, "whom a row is about"),
        ("subject,group\n7,a\n", {"pattern": None}, "nothing links its rows"),
        ("file,subject,group\nS007.edf,8,a\n", {}, "its path says 007"),
        ("id,code,group\n8,S7,a\n9,S8,b\n10,S10,a\n", {}, 'both "id" and "code"'),
        ("subject,group,group\n7,a,b\n", {}, "several columns"),
        ("subject,group,Group\n7,a,b\n", {"label": "GROUP"}, "several columns"),
    ],
)
def test_an_ambiguous_table_is_refused(with_table, text, keys, message):
    with pytest.raises(EvenbandError, match=message):
        with_table(text, **keys)


def test_rows_by_session(tmp_path):
    write_edfs(tmp_path, "a_1.edf", "a_2.edf")
    (tmp_path / "t.csv").write_text("subject,session,drug\na,ses-02,on\na,ses-01,off\n")
    keys = {"pattern": "{subject}_{session}.edf", "table": tmp_path / "t.csv", "label": "drug"}
    assert open_corpus(tmp_path, **keys).recordings["label"].tolist() == ["off", "on"]


def test_bids_needs_no_pattern(tmp_path):
    write_edfs(
        tmp_path,
        "sub-01/ses-a/eeg/sub-01_ses-a_task-rest_eeg.edf",
        "sub-02/eeg/sub-02_task-rest_eeg.edf",
        "derivatives/clean/sub-02/eeg/sub-02_task-rest_eeg.edf",
    )
    (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "participants.tsv").write_text("participant_id\tgroup\nsub-01\tx\nsub-02\ty\n")
    corpus = open_corpus(tmp_path, label="group")
    filed = corpus.recordings[["subject", "session", "label"]].to_numpy().tolist()
    assert filed == [["01", "a", "x"], ["02", None, "y"]]
    assert corpus.skipped.empty
    part = open_corpus(tmp_path / "sub-02", label="group")
    assert (part.origins, part.recordings["label"].tolist()) == (corpus.origins, ["y"])


def test_a_subject_is_never_guessed(folder):
    assert open_corpus(folder).recordings["subject"].tolist() == [None] * 3


def test_one_person_spelled_in_two_ways_is_one_subject(tmp_path, capsys):
    write_edfs(tmp_path, "P01_a.edf", "p1_b.edf", "P10_a.edf", "other.edf")
    corpus = open_corpus(tmp_path, pattern="{subject}_{label}.edf")
    assert corpus.recordings["subject"].tolist() == ["P01", "P01", "P10"]
    assert corpus.summary()["left_out_by_pattern"] == ["other.edf"]
    said = capsys.readouterr().err
    assert "P01 = p1" in said
    assert "leaves out 1 file" in said


@pytest.mark.parametrize("keys", [{}, {"label": "events", "classes": {"T9": "x"}}])
def test_without_labels_the_error_lists_the_events(tmp_path, keys):
    write_edf(tmp_path / "a.edf", 0, events=[(1, None, "blink")])
    with pytest.raises(EvenbandError, match='"blink"'):
        labelled_windows(open_corpus(tmp_path, **keys))


def test_classes_win_over_a_label_that_looks_missing(with_table):
    text = "subject,group\n7,PA\n8,NA\n10,n/a\n"
    assert with_table(text)["label"].tolist() == ["PA", None, None]
    assert with_table(text, classes=["PA", "NA"])["label"].tolist() == ["PA", "NA", None]


def test_a_table_that_is_not_utf8_is_refused(folder, tmp_path):
    (tmp_path / "t.csv").write_bytes("subject,group\n7,contrôle\n".encode("cp1252"))
    with pytest.raises(EvenbandError, match=r"t\.csv is not UTF-8"):
        open_corpus(folder, pattern="S{subject}.edf", table=tmp_path / "t.csv", label="group")


@pytest.mark.parametrize("has_participants", [True, False])
def test_bids_labels_by_session(tmp_path, has_participants):
    names = [f"sub-{p}/ses-{s}/eeg/sub-{p}_ses-{s}_eeg.edf" for p, s in ("11", "12", "13", "21")]
    write_edfs(tmp_path, *names)
    (tmp_path / "dataset_description.json").write_text("{}")
    sessions = "session_id\tdrug\tage\nses-1\ton\t20\nses-2\tn/a\t21\n"
    (tmp_path / "sub-1/sub-1_sessions.tsv").write_text(sessions)
    expected = {"drug": ["on", None, None, None]}
    if has_participants:
        people = "participant_id\tage\tsex\nsub-1\t20\tF\nsub-2\t30\tM\n"
        (tmp_path / "participants.tsv").write_text(people)
        expected |= {"age": ["20", "21", None, "30"], "sex": list("FFFM")}
    corpus = open_corpus(tmp_path)
    for label, labels in expected.items():
        assert open_corpus(corpus, label=label).recordings["label"].tolist() == labels
