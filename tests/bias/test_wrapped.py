import numpy as np
import pytest
import torch
from torch import nn

from evenband import EvenbandError, Wrapped
from evenband.data.windows import Windows
from evenband.models.channels import standard_montage
from evenband.models.resampling import resample

NAMES = ("C3", "Cz", "C4")
MONTAGE = standard_montage(NAMES)
SIGNAL = 20 * torch.randn(5, 3, 400, generator=torch.Generator().manual_seed(0))


def sine(hertz, sfreq):
    return torch.sin(2 * torch.pi * hertz * torch.arange(round(4 * sfreq)).double() / sfreq).float()


@pytest.mark.parametrize("sfreq", [100, 128, 250, 256])
def test_resampling_keeps_a_sine_in_place(sfreq):
    inner = slice(sfreq, -sfreq)
    resampled = resample(sine(31, 200).expand(2, 3, -1), sfreq)
    assert resampled.shape == (2, 3, 4 * sfreq)
    np.testing.assert_allclose(resampled[1, 2, inner], sine(31, sfreq)[inner], atol=1e-3)


def test_resampling_does_not_alias_and_has_gradients():
    signal = sine(70, 200).requires_grad_()
    resampled = resample(signal, 128)
    assert resampled[128:-128].abs().max() < 1e-3
    resampled.sum().backward()
    np.testing.assert_allclose(signal.grad[200:-200], 128 / 200, atol=1e-3)


def test_the_model_is_handed_its_own_rate_scale_and_channels():
    seen = []
    model = Wrapped(lambda x: seen.append(x) or x, sfreq=100, scale=1e6, channels=["C4", "C3"])
    model(torch.stack([k * sine(10, 200) for k in (1, 2, 3)])[None], NAMES)
    expected = torch.stack([k * 1e-6 * sine(10, 100) for k in (3, 1)])
    np.testing.assert_allclose(seen[0][0, :, 100:-100], expected[:, 100:-100], atol=1e-8)


def in_place(signal):
    signal *= 2
    return signal.mean(-1) / 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.mean(dim=-1),
        lambda x: np.mean(x, axis=-1),
        lambda x: x.numpy().mean(-1),
        lambda x: x.astype(float).mean(-1),
        lambda x: np.negative(-x).mean(-1),
        in_place,
        nn.Sequential(nn.AdaptiveAvgPool1d(1), nn.Dropout(0.5), nn.Flatten()),
    ],
)
def test_torch_and_numpy_functions_agree_and_leave_the_input_alone(function):
    signal = SIGNAL.clone()
    with torch.autocast("cpu", torch.bfloat16):
        features = Wrapped(function).eval()(signal, NAMES)
    np.testing.assert_allclose(features[:, 0], SIGNAL.mean(-1), atol=1e-5)
    assert signal.equal(SIGNAL)


@pytest.mark.parametrize("shape", [(3, 400), (3, 2, 200), (6, 200), (1200,)])
def test_a_declared_layout_is_read_channel_by_channel(shape):
    model = Wrapped(lambda x: x.reshape(len(x), *shape), per_channel=True, patch=1)
    assert model.encode(SIGNAL, MONTAGE).equal(SIGNAL.view(5, 3, 2, 200))


@pytest.mark.parametrize(
    ("function", "keys", "message"),
    [
        (lambda x: 1 / 0, {}, "ZeroDivisionError"),
        (lambda x: {"features": x}, {}, "returned dict"),
        (torch.fft.rfft, {}, "complex64"),
        (lambda x: x.mean(0), {}, "for 5 windows"),
        (torch.log, {}, "NaN"),
        (lambda x: x.mT, {"per_channel": True, "patch": 1}, "3 × 2 tokens"),
        (torch.abs, {"band": (40, 1)}, "low edge"),
        (torch.abs, {"sfreq": 0}, "sfreq"),
        (nn.Identity, {}, "instance"),
    ],
)
def test_mistakes_are_named(function, keys, message):
    with pytest.raises(EvenbandError, match=message):
        Wrapped(function, **keys)(SIGNAL, NAMES)


def test_a_function_is_known_by_what_it_computes():
    windows = Windows.from_array(SIGNAL.numpy(), MONTAGE)

    def identity(factor):
        return Wrapped(lambda x: factor * x).for_windows(windows).identity()

    assert identity(1) == identity(1) != identity(2)
    assert Wrapped(lambda x: x).identity() != Wrapped(lambda x: -x).identity()
