import pickle

import mne
import numpy as np
import pytest
import sklearn
from decoding.flicker import CHANNELS, EVENTS, LABELS, SMALL, TASK, signal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import evenband
from evenband import EEGClassifier, EEGEmbedder, EvenbandError
from evenband.training.pretraining import Pretraining

READY = {"sfreq": 200, "ch_names": CHANNELS, "precision": "fp32"}


@pytest.fixture(scope="module")
def w(study):
    return evenband.load_windows(study, **TASK)


def trials(seed, sfreq, extra_samples=0):
    values, length = signal(seed, sfreq), 2 * sfreq + extra_samples
    return np.stack([values[:, onset * sfreq :][:, :length] for onset, _, _ in EVENTS])


def as_epochs(X, sfreq, names=CHANNELS, kinds="eeg"):
    return mne.EpochsArray(1e-6 * X, mne.create_info(list(names), sfreq, kinds), verbose="error")


def test_a_stored_decoder_and_a_new_fit_agree_with_predict(study, checkpoint, decoder, w):
    expected = evenband.predict(study, decoder, precision="fp32")[["p_fast", "p_slow"]]
    stored = EEGClassifier.from_decoder(decoder, **READY)
    assert list(stored.classes_) == ["fast", "slow"]
    assert np.allclose(stored.predict_proba(w.X), expected, atol=1e-4)
    # With three people, either way holds each of them out in turn.
    fitted = EEGClassifier(checkpoint, lookahead=False, **READY).fit(w.X, w.y, w.subjects)
    assert np.allclose(fitted.predict_proba(w.X), expected, atol=1e-4)


def test_epochs_in_volts_equal_arrays_in_any_unit(averaged):
    X = trials(5, 256, extra_samples=1) + 3000
    described = {"sfreq": 256, "ch_names": CHANNELS}
    expected = EEGClassifier.from_decoder(averaged, **described).predict_proba(X)
    in_millivolts = EEGClassifier.from_decoder(averaged, unit="mV", **described)
    assert np.allclose(in_millivolts.predict_proba(X / 1000), expected, atol=1e-4)
    wider = np.concatenate([X[:, ::-1], 5 * X[:, :2]], axis=1)
    epochs = as_epochs(wider, 256, (*CHANNELS[::-1], "Fp1", "Fp2"), ["eeg"] * 9 + ["eog"])
    classifier = EEGClassifier.from_decoder(averaged)
    assert np.allclose(classifier.predict_proba(epochs), expected, atol=1e-4)
    assert list(classifier.predict(epochs)) == LABELS


@pytest.mark.parametrize("labels", [(7, -1), (True, False), (13.5, 17.0), ("b", "a")])
def test_labels_keep_their_type(w, labels):
    y = np.where(w.y == "slow", *labels)
    classifier = EEGClassifier("spectrum", **READY).fit(w.X[:16], list(y[:16]))
    predicted = classifier.predict(w.X[16:])
    assert predicted.dtype == y.dtype
    assert np.array_equal(predicted, y[16:])


def test_clone_pickle_and_no_change_to_what_is_given(w, checkpoint):
    X = w.X.copy()
    for estimator, method in [(EEGClassifier, "predict_proba"), (EEGEmbedder, "transform")]:
        fresh = estimator(checkpoint, reference="average", **READY)
        fitted = clone(fresh).fit(X, w.y)
        assert fitted.get_params() == fresh.get_params()
        restored = pickle.loads(pickle.dumps(fitted))
        assert np.array_equal(getattr(restored, method)(X), getattr(fitted, method)(X))
        with pytest.raises(NotFittedError):
            getattr(clone(fitted), method)(X)
    assert np.array_equal(X, w.X)


def test_pipelines_searches_and_groups(w):
    epochs = as_epochs(np.concatenate([trials(seed, 128) for seed in range(3)]), 128)
    pipeline = make_pipeline(EEGEmbedder("riemann"), LogisticRegression())
    assert cross_val_score(pipeline, epochs, w.y, groups=w.subjects, cv=GroupKFold(3)).min() == 1
    grid, classifier = {"model": [lambda x: x[:, 1].std(-1), "spectrum"]}, EEGClassifier(**READY)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(classifier, grid, cv=GroupKFold(2), scoring="neg_log_loss")
        search.fit(w.X, w.y, groups=w.subjects)
    assert search.best_params_ == {"model": "spectrum"}


def test_a_recipe_is_pretrained_on_the_training_epochs_alone(w, monkeypatch):
    seen, run = [], Pretraining.run

    def watched(self, *arguments):
        for tiles in (self.tiles, self.held_out):
            seen.extend(x for group in tiles.batch(np.arange(len(tiles))) for x in group.signal)
        return run(self, *arguments)

    monkeypatch.setattr(Pretraining, "run", watched)
    classifier = EEGClassifier("fame-tiny", n_steps=2, config=SMALL, **READY)
    classifier.fit(w.X[:16], w.y[:16], w.subjects[:16]).predict(w.X[16:])
    assert sorted(x.tobytes() for x in seen) == sorted(x.tobytes() for x in w.X[:16])


def test_epochs_under_a_second_take_a_shorter_patch(w):
    config = {"encoder": SMALL["encoder"] | {"patch": 0.25}}
    embedder = EEGEmbedder("fame-tiny", n_steps=1, config=config, **READY)
    assert embedder.fit_transform(w.X[..., :160]).shape == (24, 16)


def test_the_embedder_agrees_with_embed(study, checkpoint, w):
    rows = evenband.embed(study, checkpoint, pooling="time", precision="fp32", **TASK)
    embedder = EEGEmbedder(checkpoint, pooling="time", **READY).set_output(transform="pandas")
    assert np.allclose(embedder.fit_transform(w.X), np.stack(rows["embedding"]), atol=1e-5)


def test_a_channel_of_nan_is_a_missing_channel(decoder, w):
    X = w.X.copy()
    X[::2, -1] = np.nan
    mixed = EEGClassifier.from_decoder(decoder, **READY).predict_proba(X)
    for rows, count in [(slice(0, None, 2), 7), (slice(1, None, 2), 8)]:
        alone = EEGClassifier.from_decoder(decoder, **READY | {"ch_names": CHANNELS[:count]})
        assert np.allclose(mixed[rows], alone.predict_proba(X[rows, :count]), atol=1e-5)
    assert EEGClassifier("spectrum", **READY).fit(X, w.y).score(X, w.y) == 1


def test_a_decoder_lends_its_encoder_only_with_its_preprocessing(averaged, w):
    assert clone(EEGClassifier.from_decoder(averaged, **READY)).fit(w.X, w.y).score(w.X, w.y) == 1
    with pytest.raises(EvenbandError, match=r"fitted with band=\[2"):
        EEGEmbedder(averaged, **READY).fit(w.X)


@pytest.mark.filterwarnings("ignore")  # MOABB's own
def test_a_moabb_evaluation(tmp_path, monkeypatch):
    for name in ("_MNE_FAKE_HOME_DIR", "MNE_DATA"):  # MOABB writes to MNE's configuration
        monkeypatch.setenv(name, str(tmp_path))
    pytest.importorskip("moabb")
    from moabb.datasets.fake import FakeDataset
    from moabb.evaluations import CrossSubjectEvaluation
    from moabb.paradigms import LeftRightImagery

    sizes = {"n_subjects": 2, "n_sessions": 1, "n_runs": 1, "n_events": 12, "duration": 60}
    evaluation = CrossSubjectEvaluation(
        paradigm=LeftRightImagery(),
        datasets=[FakeDataset(["left_hand", "right_hand"], **sizes)],
        return_epochs=True,
        hdf5_path=str(tmp_path),
    )
    pipelines = {
        "classifier": EEGClassifier("fame-tiny", n_steps=1, config=SMALL),
        "embedder": make_pipeline(EEGEmbedder("riemann"), LogisticRegression()),
    }
    scores = evaluation.process(pipelines).groupby("pipeline", observed=True)["score"]
    assert scores.count().to_dict() == {"classifier": 2, "embedder": 2}


HUM = 40 * np.sin(2 * np.pi * 50 * np.arange(400) / 200 + 1)


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({"sfreq": None}, lambda X: X, "no rate"),
        ({"ch_names": None}, lambda X: X, "`ch_names` is not set"),
        ({}, lambda X: X.transpose(0, 2, 1), "second axis"),
        ({}, lambda X: X[:, 0], "n_epochs, n_channels, n_times"),
        ({}, lambda X: X * 1e-6, 'unit = "V"'),
        ({}, lambda X: X + 4000, "offset"),
        ({}, lambda X: X + HUM, "mains hum at 50"),
        ({}, lambda X: X[..., :300], "fitted on 2 s"),
        ({}, lambda X: np.where(np.arange(400) == 3, np.nan, X), "Epoch 0"),
        ({"sfreq": 100, "preprocess": False}, lambda X: X, "not 200"),
    ],
)
def test_wrong_input_is_named(decoder, w, params, change, message):
    with pytest.raises(EvenbandError, match=message):
        EEGClassifier.from_decoder(decoder, **READY | params).predict(change(w.X))


def test_wrong_labels_are_named(w):
    classifier = EEGClassifier("spectrum", **READY)
    for y, message in [(w.y[:5], "24 epochs"), (np.zeros(24), "two classes"), (None, "one value")]:
        with pytest.raises(EvenbandError, match=message):
            classifier.fit(w.X, y)


def test_training_and_prediction_see_the_same_reference(w):
    common = 300 * np.random.default_rng(0).normal(size=(len(w.X), 1, 400)).cumsum(-1) / 20
    fitted = EEGClassifier("riemann", reference="average", preprocess=False, reject=0, **READY)
    assert fitted.fit((w.X + common)[:16], w.y[:16]).score(w.X[16:], w.y[16:]) == 1
    assert fitted.n_features_in_ == len(CHANNELS)


def test_a_band_holds_for_an_array_at_200_hz(w, averaged):
    narrow, wide = (
        EEGEmbedder("spectrum", **band, **READY).fit_transform(w.X)
        for band in ({"band": (20, 75)}, {})
    )
    assert (wide - narrow)[:, 4].min() > 5  # log power at 5 Hz
    assert np.abs(wide - narrow)[:, 30].max() < 0.1
    with pytest.raises(EvenbandError, match="power outside 2-40 Hz"):
        EEGClassifier.from_decoder(averaged, **READY).predict(
            w.X + 30 * np.sin(np.arange(400) * 2.2)
        )


def test_only_eeg_is_used_and_only_classes_are_learned(w):
    epochs = as_epochs(w.X, 200, kinds=["eog"] + ["eeg"] * 7)
    assert CHANNELS[0] not in EEGClassifier("spectrum").fit(epochs, w.y).decoder_.spec.usual
    with pytest.raises(EvenbandError, match="continuous"):
        EEGClassifier("spectrum", **READY).fit(w.X, np.linspace(0, 1, len(w.X)))


def test_without_groups_it_claims_nothing_of_a_label_that_only_tells_people_apart():
    """Shuffled, as `train_test_split` leaves them, each person's epochs are in every block."""
    random = np.random.default_rng(0)
    who = random.permutation(np.arange(40).repeat(12))
    gains = random.lognormal(0, 0.4, (40, len(CHANNELS), 1))
    X, y = 10 * gains[who] * random.normal(size=(len(who), len(CHANNELS), 400)), who % 2
    classifier = EEGClassifier("spectrum", sfreq=200, ch_names=CHANNELS)
    probabilities = classifier.fit(X[who < 16], y[who < 16]).predict_proba(X[who >= 16])
    assert probabilities.max(1).mean() < 0.56
