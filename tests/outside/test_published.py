"""Where a model's authors and braindecode differ, the adapter does as the authors do."""

import json

import mne
import numpy as np
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_allclose
from outside.networks import CAP, SMALL, encoder, microvolts, network, run
from torch import nn

from evenband.electrodes import montage_positions
from evenband.errors import EvenbandError
from evenband.models.channels import standard_montage
from evenband.models.registry import build_encoder
from evenband.models.resampling import resample

pytestmark = pytest.mark.filterwarnings("ignore:A window was not provided")


@pytest.mark.parametrize("head", ["classifier.learned_agg", "decoder_head.norm.bias"])
def test_luna_has_its_authors_two_norms(tmp_path, head):
    reference = network("LUNA")
    state = {k: t for k, t in reference.state_dict().items() if not k.startswith("final_layer")}
    state = {k.replace("location_embedder", "location_embedder.0"): t for k, t in state.items()}
    for name, mlp in [
        ("channel_location_embedder.0", reference.channel_location_embedder),
        ("cross_attn.ffn", reference.cross_attn.ffn),
    ]:
        norm = nn.LayerNorm(mlp.fc1.out_features)
        for part, tensor in norm.state_dict().items():
            state[f"{name}.norm.{part}"] = tensor.normal_()
        mlp.act = nn.Sequential(mlp.act, norm)
    safetensors.torch.save_file(state | {head: torch.ones(1)}, tmp_path / "LUNA_base.safetensors")
    luna = encoder(f"braindecode:LUNA:{tmp_path / 'LUNA_base.safetensors'}")
    seen, tokens = run(luna, microvolts(n_times=500))
    reference.final_layer = nn.Identity()
    with torch.no_grad():
        expected = reference(torch.tensor(seen["signal"]), None, seen["channel_locations"])
    assert luna.contract.sfreq == 256
    assert_allclose(tokens.flatten(1), expected.flatten(1), atol=1e-5)


def test_bendrs_last_input_is_the_windows_amplitude(saved):
    signal = microvolts() * torch.tensor([1, 10, 100])[:, None, None]
    seen = run(encoder(saved["BENDR"]), signal)[0]["signal"]
    spans = np.ptp(resample(signal, 256).numpy(), axis=(1, 2))
    expected = 2 * (np.minimum(spans / 4860.6, 1) - 0.5)
    assert expected[0] < -0.9
    assert expected[2] == 1
    assert_allclose(seen[:, 19], expected[:, None].repeat(512, 1), atol=1e-5)


def test_bendr_gives_every_trained_token_without_the_last_norm(saved):
    bendr, reference, hidden = encoder(saved["BENDR"]), network("BENDR"), []
    seen, tokens = run(bendr, microvolts())
    context = reference.contextualizer
    context.transformer_layers[-1].register_forward_hook(lambda *call: hidden.append(call[2]))
    with torch.no_grad():
        reference(torch.tensor(seen["signal"]))
        expected = context.output_layer(hidden[0].permute(1, 2, 0))[..., 1:]
    assert bendr.layout == (False, 75)
    assert_allclose(tokens, expected.mT, atol=1e-4)


def test_eegpt_gets_millivolts_on_the_average_reference_in_patches_that_do_not_overlap():
    """braindecode's copy of the weights may be described with 250 Hz and a stride of 32."""
    eegpt, signal = encoder(network("EEGPT", sfreq=250, patch_stride=32)), microvolts()
    seen, tokens = run(eegpt, signal)
    expected = resample(signal - signal.mean(1, keepdim=True), 256) / 1000
    assert_allclose(seen["signal"], expected, atol=1e-7)
    info = [{"ch_name": name} for name in CAP]
    reference = network("EEGPT", n_times=512, chs_info=info, patch_stride=64)
    with torch.no_grad():
        assert_allclose(tokens, reference(expected, return_features=True)["features"], atol=1e-4)
    assert (tokens.shape[1], eegpt.layout.patch) == (8, 50)
    assert run(eegpt, signal[:, :1], ["Cz"])[0]["signal"].std() > 0.01


def test_cbramod_gets_its_order_of_pretraining_and_skips_its_reconstruction_head(saved):
    order = "Fp1 Fp2 F3 F4 C3 C4 P3 P4 O1 O2 F7 F8 T3 T4 T5 T6 Fz Cz Pz".split()  # noqa: SIM905
    signal, reference = microvolts(), network("CBraMod")
    reference.proj_out = nn.Identity()
    with torch.no_grad():
        expected = reference(signal / 100, return_features=True)["features"]
    tokens = run(encoder(saved["CBraMod"]), signal.flip(1), order[::-1])[1]
    assert_allclose(tokens, expected.flip(1).flatten(1, 2), atol=1e-5)


def test_cbramod_gets_bipolar_pairs_chain_by_chain(saved):
    signal = microvolts(3)
    seen = run(encoder(saved["CBraMod"]), signal, ["C3-P3", "F7-T3", "Fp1-F7"])[0]
    assert_allclose(seen["signal"], signal.flip(1) / 100)


@pytest.mark.parametrize("names", [["C3-A2", "C4-A1"], ["EEG C3-M2", "EEG C4-M1"]])
def test_biot_takes_its_own_sleep_channels(names):
    reference, signal = network("BIOT", n_chans=18), microvolts(2)
    biot = encoder(reference)
    scaled = signal / signal.abs().quantile(0.95, -1, keepdim=True)
    with torch.no_grad():
        expected = reference.encoder(scaled, n_channel_offset=16)
    assert_allclose(run(biot, signal, names)[1][:, 0], expected, atol=1e-5)
    assert "C4 as its sleep channel C4-A1" in biot.remarks(standard_montage(tuple(names)))[-1]


def test_biot_takes_no_sleep_channels_from_a_full_cap_without_ears():
    biot = encoder(network("BIOT", n_chans=18))
    assert run(biot, microvolts())[0]["signal"].shape[1] == 16
    assert run(biot, microvolts(21), [*CAP, "M1", "M2"])[0]["signal"].shape[1] == 18


def native(name):
    """A montage's positions as MNE stores them, before they are moved to the head frame."""
    return mne.channels.make_standard_montage(name).get_positions()["ch_pos"]


@pytest.fixture(scope="module")
def template():
    names = mne.channels.get_builtin_montages()
    return native(next(name for name in names if name in ("standard_1005", "colin27_1005")))


@pytest.fixture
def reve(saved, template, tmp_path, monkeypatch):
    """With a table that is laid out as the published one."""
    table = {name: template[name] for name in [*CAP, "A1", "A2", "C1", "C2"]}
    table |= native("GSN-HydroCel-128")
    table |= {f"biosemi128_{name}": place for name, place in native("biosemi128").items()}
    (tmp_path / "reve_positions.json").write_text(json.dumps(table, default=list))
    monkeypatch.setenv("REVE_POSITIONS_PATH", str(tmp_path))
    return encoder(saved["REVE"])


def placed(reve, names, positions=None):
    return run(reve, microvolts(len(names), 200), names, positions)[0]["pos"][0]


def test_reve_puts_a_bipolar_channel_at_its_midpoint(reve, template):
    expected = [(template[a] + template[b]) / 2 for a, b in [("Fp1", "F7"), ("C3", "P3")]]
    assert_allclose(placed(reve, ["FP1-F7", "C3-P3"]), expected, atol=1e-7)


@pytest.mark.parametrize("with_positions", [False, True])
@pytest.mark.parametrize("cap", ["GSN-HydroCel-128", "biosemi128"])
def test_reve_finds_the_two_numbered_caps_in_its_table(reve, cap, with_positions):
    positions = list(montage_positions(cap).values()) if with_positions else None
    expected = list(native(cap).values())
    assert_allclose(placed(reve, list(native(cap)), positions), expected, atol=1e-7)


@pytest.mark.parametrize("cap", ["GSN-HydroCel-64_1.0", "GSN-HydroCel-256", "biosemi160"])
def test_reve_does_not_mistake_another_cap_for_those_of_its_table(reve, template, cap):
    own = montage_positions(cap)

    sites = montage_positions("standard_1005")
    shift = mne.coreg.fit_matched_points(
        np.array([sites[name] for name in template]), np.array(list(template.values()))
    )
    expected = mne.transforms.apply_trans(shift, list(own.values()))
    assert_allclose(placed(reve, list(own), list(own.values())), expected, atol=1e-4)
    with pytest.raises(EvenbandError, match="place them with `montage`"):
        placed(reve, list(own))


def test_reve_gets_the_recordings_positions_in_the_frame_of_its_table(saved, reve, template):
    own = encoder(saved["REVE"], {"positions": "recording"})
    assert_allclose(placed(own, CAP), [template[name] for name in CAP], atol=1e-5)
    assert_allclose(placed(reve, ["Cz", "FFC1"]), [template["Cz"], template["FFC1"]], atol=1e-5)


def test_reve_takes_a_users_table_as_it_is(saved):
    reve = encoder(saved["REVE"], {"REVE": {"positions": {"E1": [0.01, 0.02, 0.03]}}})
    assert_allclose(placed(reve, ["E1", "Cz"]), [[0.01, 0.02, 0.03]])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("CBraMod", {"sfreq": 200, "scale": 100}),
        ("EEGPT", {"sfreq": 256, "scale": 1000}),
        ("BENDR", {"sfreq": 256, "scale": "range"}),
        ("LUNA", {"sfreq": 256, "scale": "zscore"}),
    ],
)
def test_a_description_of_the_first_release_still_runs_as_braindecode_does(name, settings):
    options = {key: value for key, value in SMALL[name].items() if key != "n_chans"}
    stored = build_encoder({"kind": f"braindecode:{name}", "options": options} | settings).eval()
    info = {"chs_info": [{"ch_name": each} for each in CAP]} if name == "EEGPT" else {}
    reference = network(name, n_times=640, **info)
    reference.final_layer = nn.Identity()
    stored.network.load_state_dict(
        {key: t for key, t in reference.state_dict().items() if key != "chans_id"}
    )
    seen, tokens = run(stored, microvolts(n_times=500 if name != "CBraMod" else 400))
    signal = torch.tensor(seen.pop("signal"))
    with torch.no_grad():
        expected = reference(signal, **seen)
    expected = (expected["features"] if isinstance(expected, dict) else expected).flatten(1)
    assert_allclose(tokens.flatten(1)[:, : expected.shape[1]], expected, atol=1e-5)
    assert abs(signal[:, :19].mean(1)).max() > 1e-3  # not on the average reference
    assert signal[:, -1].std(1).min() > 0  # no constant input
