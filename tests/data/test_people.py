import pandas as pd
import pytest
from data.eeg_files import write_edfs

from evenband.api.data import prepare
from evenband.data.opening import open_corpus
from evenband.data.people import name_people


def people_of(names, labels=None, from_pattern=True):
    files = pd.DataFrame({"subject": names, "session": None, "raw_label": labels, "study": None})
    return name_people(files.astype(object), from_pattern)[0].tolist()


@pytest.mark.parametrize(
    "spellings",
    [
        "sub-{:02}_ses-1 sub-{:02}_ses-2",
        "sub-{:02}_task-rest_eeg sub-{:02}_task-oddball_run-2_eeg",
        "sub-{:02} {:02} S{} Subject{:03}",
        "p{} {}",
        "P{}_visit1 P{}-Visit2 P{}",
        "day1_{} day2_{}",
        "{}pre {}post",
        "S{:03}R01 S{:03}R02",
        "{:02}a {:02}b",
        "AD{}_v1 AD{}_v2",
        "AD_{}_1 AD_{}_2",
        "{}_1 {}_2 {}_3 {}_4 {}_5 {}_6 {}_7 {}_8",
        "p{}_001 p{}_002",
        "p{}_rest p{}_task",
        "{}_2021-03-04 {}_2022-01-09",
    ],
)
def test_the_names_of_one_person_are_grouped(spellings):
    forms = spellings.split()
    people = people_of([form.format(n) for form in forms for n in range(1, 7)])
    assert len(set(people)) == 6
    assert people == people[:6] * len(forms)


def test_words_with_a_numbered_visit_are_grouped():
    names = ["ann", "bo", "chen", "dee"]
    assert people_of([f"{name}_{n}" for n in (1, 2) for name in names]) == names * 2


@pytest.mark.parametrize(
    "spellings",
    [
        "P{} C{}",
        "AD_{} HC_{} MCI_{} FTD_{}",
        "site1_{} site2_{} site3_{} site4_{}",
        "1_{:02} 2_{:02}",
        "101-{:03} 102-{:03} 103-{:03} 104-{:03}",
        "2018_{} 2019_{} 2020_{} 2021_{}",
        "S1_P{} S2_P{}",
        "{}_patient {}_control",
        "co2a000036{} co2c000033{}",
        "Moses{} Preston{} run{}",
    ],
)
def test_different_people_keep_their_names(spellings):
    names = [form.format(n) for form in spellings.split() for n in range(1, 7)]
    assert people_of(names) == names


def test_a_letter_that_goes_with_the_label_tells_people_apart():
    assert people_of(["P7", "7"], ["patient", "control"]) == ["P7", "7"]


def test_names_from_a_table_are_not_cut():
    names = ["1_1", "1_2", "2_1", "2_2"]
    assert people_of(names, from_pattern=False) == names


def write_bids(folder, descriptions):
    write_edfs(folder, *(f"{name}/sub-01/eeg/sub-01_task-a_eeg.edf" for name in descriptions))
    for name, text in descriptions.items():
        if text:
            (folder / name / "dataset_description.json").write_text(text)
    return folder


def test_each_bids_dataset_has_its_own_people(tmp_path):
    folder = write_bids(tmp_path / "eeg", {"ds1": "{}", "ds2": "not JSON"})
    prepare(folder, out=tmp_path / "corpus")
    folder.rename(tmp_path / "moved")
    assert open_corpus(tmp_path / "corpus").files["subject"].tolist() == ["ds1/01", "ds2/01"]
    shared = open_corpus(tmp_path / "corpus", pattern="{session}/**")
    assert shared.files["subject"].tolist() == ["01", "01"]


@pytest.mark.parametrize(
    "descriptions",
    [
        {"rest": None, "task": None},
        {"visit1": "{}", "visit2": "{}"},
        {"raw": "{}", "cleaned": '{"DatasetType": "derivative"}'},
        {"raw": "{}", "derivatives/cleaned": "{}"},
    ],
)
def test_other_folders_share_their_people(tmp_path, descriptions):
    assert open_corpus(write_bids(tmp_path, descriptions)).files["subject"].tolist() == ["01"] * 2


def test_a_pattern_can_give_all_files_to_one_person(tmp_path):
    files = open_corpus(write_edfs(tmp_path, "x_1.edf"), pattern="{subject=me}{label}_*.edf").files
    assert files[["subject", "label"]].to_numpy().tolist() == [["me", "x"]]
