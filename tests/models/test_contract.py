"""What every recipe's encoder and every baseline must do."""

import numpy as np
import pytest
import torch

from evenband.data.windows import Windows
from evenband.errors import EvenbandError
from evenband.models.channels import standard_montage
from evenband.models.registry import FEATURE_SETS, build_encoder
from evenband.training.recipes import RECIPES, make_recipe

NAMES = ("Fz", "C3", "C4", "Pz", "T7")
CAP = standard_montage(NAMES)
SIGNAL = 20 * torch.randn(8, len(NAMES), 800, generator=torch.Generator().manual_seed(0))
SMALLEST_OF_EACH_KIND = {r["encoder"]["kind"]: name for name, r in reversed(RECIPES.items())}


@pytest.fixture(scope="module", params=[*SMALLEST_OF_EACH_KIND.values(), *FEATURE_SETS])
def encoder(request):
    if request.param in RECIPES:
        built = make_recipe(request.param, {}).build_encoder(CAP, seed=0)
    else:
        built = build_encoder({"kind": request.param})
    windows = Windows.from_array(SIGNAL.numpy(), CAP, label=np.array(["a", "b"] * 4))
    return built.fit(windows).eval()


def assert_same(first, second):
    torch.testing.assert_close(first, second, atol=2e-4, rtol=1e-3)


def test_the_grid_has_the_layout_that_is_declared(encoder):
    grid, (per_channel, patch) = encoder.encode(SIGNAL, CAP), encoder.layout[:2]
    assert grid.shape[:3] == (8, len(NAMES) if per_channel else 1, 800 // (patch or 800))
    assert grid.isfinite().all()
    assert not torch.allclose(grid[0], grid[1])


def test_channel_order_does_not_matter(encoder):
    order = [3, 0, 4, 2, 1]
    shuffled = encoder.encode(SIGNAL[:, order], standard_montage(tuple(NAMES[i] for i in order)))
    grid = encoder.encode(SIGNAL, CAP)
    assert_same(shuffled, grid[:, order] if encoder.layout.per_channel else grid)


def test_names_are_taken_as_files_spell_them(encoder):
    spelled = ["EEG FZ-REF", "EEG C3-REF", "EEG C4-REF", "EEG PZ-REF", "EEG T3-REF"]
    assert torch.equal(encoder(SIGNAL, spelled), encoder(SIGNAL, NAMES))


def test_a_window_does_not_depend_on_its_batch(encoder):
    assert_same(encoder(SIGNAL[2:3], NAMES), encoder(SIGNAL, NAMES)[2:3])


def test_a_missing_channel_and_silence_give_finite_features(encoder):
    assert encoder(SIGNAL[:, 1:], NAMES[1:]).isfinite().all()
    assert encoder(torch.zeros_like(SIGNAL), NAMES).isfinite().all()


def test_its_description_and_weights_rebuild_it(encoder):
    rebuilt = build_encoder(encoder.description()).eval()
    rebuilt.load_state_dict(encoder.state_dict())
    assert torch.equal(rebuilt(SIGNAL, NAMES), encoder(SIGNAL, NAMES))


def test_a_wrong_number_of_names_is_refused(encoder):
    with pytest.raises(EvenbandError, match="5 channels, but 4"):
        encoder(SIGNAL, NAMES[1:])
