import mne
import numpy as np
import pytest
from data.eeg_files import write_edf
from scipy.signal import welch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evenband.api.data import inspect, load_windows, simulate
from evenband.errors import EvenbandError

BANDS = [(1, 4), (4, 8), (8, 13), (13, 30), (30, 45)]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return load_windows(simulate(tmp_path_factory.mktemp("simulated")))


def accuracy(cohort, bands, target, folds, groups=None):
    freqs, power = welch(cohort.X[:, cohort.present.all(axis=0)], cohort.sfreq, nperseg=200)
    features = [power[..., (freqs >= low) & (freqs < high)].mean(axis=2) for low, high in bands]
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return cross_val_score(
        model, np.log(np.hstack(features)), target, groups=groups, cv=folds
    ).mean()


def test_a_summary_says_whether_all_of_the_data_is_simulated(tmp_path):
    task = simulate(tmp_path / "cohort", subjects=1, minutes=0.2)
    assert inspect(task)["summary"]["simulated"] is True
    assert inspect([task, write_edf(tmp_path / "a.edf", 0)])["summary"]["simulated"] is False


def test_the_cohort_has_two_montages_and_even_classes(cohort):
    assert len(set(cohort.subjects)) == 12
    assert set(cohort.present.sum(axis=1)) == {8, 12}
    assert cohort.tally["kept"] == {"rest": 180, "task": 180}


def test_the_class_carries_across_people_in_the_high_band_only(cohort):
    assert 0.75 < accuracy(cohort, BANDS, cohort.y, GroupKFold(4), cohort.subjects) < 0.95
    assert accuracy(cohort, BANDS[:3], cohort.y, GroupKFold(4), cohort.subjects) < 0.6


def test_a_window_gives_its_person_away(cohort):
    assert accuracy(cohort, BANDS, cohort.subjects, StratifiedKFold(3)) > 0.8


def test_long_files_are_valid_edf_and_repeat_with_the_seed(tmp_path):
    def written(folder, seed):
        simulate(tmp_path / folder, subjects=1, minutes=2.5, channels=128, sfreq=100, seed=seed)
        return tmp_path / folder / "simulated_01_task.edf"

    raw = mne.io.read_raw_edf(written("a", 1), verbose="warning")
    assert raw.get_data().shape == (128, 75 * 100)
    assert written("a", 1).read_bytes() == written("b", 1).read_bytes()
    assert written("a", 1).read_bytes() != written("c", 2).read_bytes()


def test_another_cohort_needs_overwrite(tmp_path):
    simulate(tmp_path, subjects=2, minutes=0.2)
    with pytest.raises(EvenbandError, match="--overwrite"):
        simulate(tmp_path, subjects=1, minutes=0.2)
    simulate(tmp_path, subjects=1, minutes=0.2, overwrite=True)
    assert len(list(tmp_path.glob("*.edf"))) == 2
    with pytest.raises(EvenbandError, match="`sfreq`"):
        simulate(tmp_path, sfreq=50)
