"""The tensor that reaches each network, and its features beside braindecode's own."""

import mne
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from outside.networks import CAP, SMALL, encoder, microvolts, models, network, run
from scipy.stats import zscore

from evenband.electrodes import standard_position
from evenband.errors import EvenbandError
from evenband.models.channels import standard_montage

PAIRS = (  # noqa: SIM905
    "Fp1-F7 F7-T7 T7-P7 P7-O1 Fp2-F8 F8-T8 T8-P8 P8-O2 "
    "Fp1-F3 F3-C3 C3-P3 P3-O1 Fp2-F4 F4-C4 C4-P4 P4-O2"
).split()
AS_BRAINDECODE = {"as_published": False}
INSIDE = np.s_[..., 100:-100]  # away from the resampler's edges


def tones(sfreq):
    """2 s of a different tone in each channel, so that any rate has an exact answer."""
    times = np.arange(2 * sfreq) / sfreq
    return 30 * np.sin(2 * np.pi * np.arange(2, 40, 2)[:, None] * times)[None]


def features(reference, signal, **keywords):
    with torch.no_grad():
        return reference(torch.as_tensor(signal), return_features=True, **keywords)["features"]


def test_cbramod_gets_hundreds_of_microvolts_in_whole_seconds(saved):
    signal = microvolts(n_times=350)
    seen, tokens = run(encoder(saved["CBraMod"], AS_BRAINDECODE), signal)
    assert_allclose(seen["signal"], np.pad(signal / 100, [(0, 0), (0, 0), (0, 50)]))
    assert_allclose(tokens, features(network("CBraMod"), seen["signal"]).flatten(1, 2), atol=1e-5)


@pytest.mark.parametrize("n_times", [200, 600])
def test_labram_gets_names_and_the_first_rows_of_its_times(saved, n_times):
    signal, short = microvolts(3, n_times), network("Labram", n_times=n_times)
    state = network("Labram").state_dict()
    state["temporal_embedding"] = state["temporal_embedding"][:, : n_times // 200 + 1]
    short.load_state_dict(state)
    seen, tokens = run(encoder(saved["Labram"]), signal, ["EEG O1-REF", "T3", "cz"])
    assert seen["ch_names"] == ["O1", "T7", "Cz"]
    assert_allclose(seen["signal"], signal / 100)
    assert_allclose(tokens, features(short, signal / 100, ch_names=["O1", "T7", "CZ"]), atol=1e-5)


def test_labram_encodes_a_long_window_in_pieces(saved):
    labram, signal = encoder(saved["Labram"]), microvolts(n_times=1000)
    whole = run(labram, signal)[1].unflatten(1, (19, 5))
    assert labram.contract.window == 3
    assert_allclose(whole[:, :, 3:].flatten(1, 2), run(labram, signal[..., 600:])[1], atol=1e-5)


def test_an_unknown_channel_is_left_out_and_reported(saved):
    labram, signal = encoder(saved["Labram"]), microvolts(3)
    seen, tokens = run(labram, signal, ["Cz", "X9", "Oz"])
    alone = run(labram, signal[:, [0, 2]], ["Cz", "Oz"])[1]
    assert seen["ch_names"] == ["Cz", "Oz"]
    assert_allclose(tokens[:, [0, 1, 4, 5]], alone)
    assert_allclose(tokens.mean(1), alone.mean(1), atol=1e-6)
    assert labram.remarks(standard_montage(("Cz", "X9")))[-1].endswith(": X9.")


@pytest.mark.filterwarnings("ignore:A window was not provided")
def test_biot_gets_bipolar_pairs_over_their_95th_percentile(saved):
    biot, signal = encoder(saved["BIOT"]), microvolts()
    by_name = dict(zip(CAP, signal.numpy().swapaxes(0, 1), strict=True))
    pairs = np.stack([np.subtract(*map(by_name.get, pair.split("-"))) for pair in PAIRS], axis=1)
    seen, tokens = run(biot, signal)
    assert_allclose(
        seen["signal"], pairs / np.percentile(abs(pairs), 95, -1, keepdims=True), atol=1e-5
    )
    assert_allclose(tokens[:, 0], features(network("BIOT"), seen["signal"]), atol=1e-5)
    # Pairs that were recorded as such, here in another order and the other way round.
    turned = ["-".join(pair.split("-")[::-1]) for pair in PAIRS[::-1]]
    assert_allclose(run(biot, -pairs[:, ::-1], turned)[1], tokens, atol=1e-5)


@pytest.mark.filterwarnings("ignore:A window was not provided")
def test_biot_keeps_each_pairs_own_token_when_others_are_missing(saved):
    reference = network("BIOT", n_chans=18)
    seen, tokens = run(encoder(reference), microvolts(4), ["C3", "C4", "A1", "A2"])
    with torch.no_grad():
        expected = reference.encoder(torch.tensor(seen["signal"]), n_channel_offset=16)
    assert_allclose(tokens[:, 0], expected, atol=1e-5)


def test_eegpts_projection_needs_its_channels_and_gets_them_in_order():
    projecting = {"chan_proj_type": "conv1d_constraint", "n_chans": 3, "n_times": 512}
    reference = network("EEGPT", **projecting)
    with pytest.raises(EvenbandError, match=r"\[encoder.EEGPT\]\nchannels = "):
        encoder(reference)
    eegpt = encoder(reference, {"scale": 1, "channels": ["O2", "Fp1", "T3"]})
    seen, tokens = run(eegpt, tones(200))
    assert_allclose(seen["signal"][INSIDE], tones(256)[:, [18, 0, 7]][INSIDE], atol=0.1)
    assert_allclose(tokens, features(reference, seen["signal"]), atol=1e-5)


@pytest.mark.parametrize("ch_names", [CAP, [*CAP[3:], "AF3", "AF4", "FC5"]])
def test_bendr_can_be_braindecodes_interpolated_bendr(saved, ch_names):
    seen, tokens = run(
        encoder(saved["BENDR"], AS_BRAINDECODE | {"sfreq": 250, "scale": 50}), tones(200), ch_names
    )
    places = {ch["ch_name"]: ch["loc"] for ch in models().labram._LABRAM_TARGET_CHS_INFO}
    old = {"P7": "T5", "P8": "T6"}
    info = [{"ch_name": old.get(name, name), "loc": places[name.upper()]} for name in ch_names]
    with mne.use_log_level("error"):
        reference = models().InterpolatedBENDR(info, n_outputs=2, **SMALL["BENDR"]).eval()
    reference.load_state_dict(network("BENDR").state_dict())
    expected = reference.interpolation_layer(torch.tensor(tones(250) / 50).float())
    assert_allclose(seen["signal"][INSIDE], expected[INSIDE], atol=0.01)
    assert_allclose(tokens[:, 0], features(network("BENDR"), seen["signal"]), atol=1e-5)


@pytest.mark.parametrize("ch_names", [["Cz"], ["TP9", "AF7", "AF8", "TP10"]])
def test_bendr_refuses_too_few_electrodes_to_interpolate(saved, ch_names):
    with pytest.raises(EvenbandError, match=f"cannot be interpolated from {ch_names[0]}"):
        run(encoder(saved["BENDR"]), microvolts(len(ch_names)), ch_names)


def test_range_maps_each_window_onto_minus_one_to_one(saved):
    signal = run(encoder(saved["BENDR"]), microvolts())[0]["signal"][:, :19]
    assert_allclose([signal.min((1, 2)), signal.max((1, 2))], [[-1] * 3, [1] * 3], atol=1e-6)


@pytest.mark.parametrize(("sfreq", "in_a_column"), [(128, 2), (256, 4)])
def test_luna_gets_z_scores_and_positions(saved, sfreq, in_a_column):
    luna = encoder(saved["LUNA"], {"sfreq": sfreq})
    seen, tokens = run(luna, tones(200))
    signal, places = seen["signal"], seen["channel_locations"]
    assert_allclose(signal[..., : 2 * sfreq][INSIDE], zscore(tones(sfreq), -1)[INSIDE], atol=0.02)
    assert_allclose(places[0], [standard_position(name) for name in CAP], atol=1e-7)
    reference, latent = network("LUNA"), []
    reference.norm.register_forward_hook(lambda *call: latent.append(call[2]))
    with torch.no_grad():
        reference(torch.tensor(signal), channel_locations=places)
    assert luna.layout == (False, 125)
    assert_allclose(tokens[:, 1], latent[0][:, in_a_column : 2 * in_a_column].flatten(1), atol=1e-5)


def test_reve_gets_clipped_z_scores_and_the_positions_of_its_table(saved, reve_positions):
    signal = microvolts()
    signal[0, 0, 7] = 1e5
    seen, tokens = run(encoder(saved["REVE"]), signal)
    assert seen["signal"].max() == 15
    assert_allclose(seen["signal"], zscore(signal.numpy(), -1).clip(-15, 15), atol=1e-4)
    assert_allclose(seen["pos"][0], [reve_positions[name] for name in CAP], atol=1e-7)
    reference = network("REVE", chs_info=[{"ch_name": name} for name in CAP])
    assert_allclose(tokens, features(reference, seen["signal"]).flatten(1, 2), atol=1e-5)


def test_reve_without_its_table_says_what_to_do(saved, monkeypatch):
    def offline():
        raise RuntimeError("no connection")

    monkeypatch.setattr(models().reve, "RevePositionBank", offline)
    with pytest.raises(EvenbandError, match="REVE_POSITIONS_PATH"):
        encoder(saved["REVE"])
    own = encoder(saved["REVE"], {"positions": "recording"})
    untrained = encoder("random:braindecode:REVE", {"options": SMALL["REVE"]})
    for reve in (own, untrained):
        assert run(reve, microvolts(1), ["Cz"])[1].isfinite().all()


@pytest.mark.parametrize("name", SMALL)
def test_the_order_of_channels_does_not_matter(saved, name):
    adapter, signal = encoder(saved[name]), microvolts()
    tokens, turned = run(adapter, signal)[1], run(adapter, signal.flip(1), CAP[::-1])[1]
    if adapter.layout.per_channel:
        turned = turned.unflatten(1, (19, -1)).flip(1).flatten(1, 2)
    assert_allclose(turned, tokens, atol=1e-3)


@pytest.mark.parametrize("name", SMALL)
def test_a_short_flat_window_gives_finite_features_in_bf16(saved, name):
    with torch.autocast("cpu", torch.bfloat16):
        assert run(encoder(saved[name]), torch.zeros(2, 19, 40))[1].isfinite().all()


@pytest.mark.parametrize("name", [name for name in SMALL if name != "CBraMod"])
def test_channels_that_it_cannot_use_are_refused_by_name(saved, name):
    with pytest.raises(EvenbandError, match=r"none of X1, X2.*rename"):
        run(encoder(saved[name]), microvolts(2), ["X1", "X2"])


@pytest.mark.parametrize("name", ["CBraMod", "Labram", "EEGPT", "LUNA", "REVE"])
def test_the_declared_layout_is_where_the_tokens_look(saved, name):
    adapter = encoder(saved[name], {name: {"scale": 20, "layer": 1}})
    per_channel, patch = adapter.layout
    signal = microvolts(n_times=600)
    changed = signal.clone()
    changed[:, 4, 2 * patch : 3 * patch] *= -3
    change = (run(adapter, changed)[1] - run(adapter, signal)[1]).square().mean((0, 2))
    grid = change.view(19 if per_channel else 1, -1).numpy()
    assert np.unravel_index(grid.argmax(), grid.shape) in [(4, 2), (0, 2)]
    assert abs(grid.shape[1] - 600 / patch) <= 1
