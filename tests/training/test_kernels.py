import runpy
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from evenband.data.batches import SubBatch
from evenband.models import kernels
from evenband.models.channels import standard_montage
from evenband.training.recipes import make_recipe
from evenband.training.runtime import CPU


@pytest.fixture(autouse=True)
def seeded():
    with CPU.seeded(0):
        yield


def with_gradients(function, inputs, dtype):
    inputs = [tensor.to(dtype).requires_grad_() for tensor in inputs]
    output = function(*inputs)
    direction = torch.arange(output.numel()).sin().view_as(output).to(dtype)
    return [part.double() for part in (output, *torch.autograd.grad(output, inputs, direction))]


@pytest.mark.parametrize(
    "shape", [(2, 3, 1, 8), (3, 2, 19, 16), (3, 4, 330, 32), (2, 3, 600, 8)], ids=str
)
def test_bf16_attention_and_its_gradients_match_torch_in_double(shape):
    inputs = list(torch.randn(3, shape[0], shape[2], shape[1], shape[3]).transpose(2, 3))
    ours = with_gradients(kernels.attend, inputs, torch.bfloat16)
    exact = with_gradients(F.scaled_dot_product_attention, inputs, torch.float64)
    for found, expected in zip(ours, exact, strict=True):
        assert (found - expected).norm() <= 0.02 * expected.norm() + 1e-6


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
@pytest.mark.parametrize("rows", [(700, 96), (7, 96, 100)], ids=["matrix", "strided"])
def test_onednn_linear_and_its_gradients_match_torch_in_double(rows, monkeypatch):
    monkeypatch.setattr(kernels, "_ONEDNN_IS_FASTER", True)
    values = torch.randn(rows) if len(rows) == 2 else torch.randn(rows).mT
    inputs = [values, torch.randn(80, 96), torch.randn(80)]
    exact = with_gradients(F.linear, inputs, torch.float64)
    ours = with_gradients(kernels.linear, inputs, torch.float32)
    torch.testing.assert_close(ours, exact, rtol=1e-4, atol=1e-3)
    through_func = torch.func.grad(lambda x: kernels.linear(x, *inputs[1:]).sum())(values)
    torch.testing.assert_close(through_func, inputs[1].sum(0).expand_as(values))


def test_dropout_drops_its_share_and_keeps_the_mean():
    first, second = (
        kernels.add_with_dropout(torch.zeros(1), torch.ones(200_001), 0.1) for _ in range(2)
    )
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert first.mean() == pytest.approx(1, abs=0.004)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.001)


def test_the_plain_baseline_has_the_same_loss_and_gradient():
    plain = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "plain.py")
    montage, recipe = standard_montage(("Cz", "C3", "O1")), make_recipe("fame-tiny", {})
    ours = recipe.build_objective(recipe.build_encoder(montage, 0), 0).eval()
    theirs = plain["PlainFame"](ours, montage.ch_names)
    signal = 20 * torch.randn(32, 3, 800)
    batch = [SubBatch(signal, montage, torch.full((32,), 75.0), seeds=torch.arange(32))]
    losses = ours.loss(batch, 0)["loss"], theirs(signal, ours.masks(batch)[0])
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    gradients = [model.encoder.tokenizer[0].weight.grad for model in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-6)
