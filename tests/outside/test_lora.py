"""LoRA reaches every linear map of a transformer's blocks, and leaves only plain weights."""

import sys

import pytest
import torch
from outside.networks import CAP, SMALL, encoder, microvolts
from torch import nn

import evenband
from evenband.errors import EvenbandError
from evenband.models.channels import standard_montage
from evenband.models.lora import Lora, low_rank
from evenband.models.registry import build_encoder
from evenband.training.recipes import RECIPES, make_recipe

pytest.importorskip("peft")

OURS = {recipe["encoder"]["kind"]: name for name, recipe in reversed(RECIPES.items())}


def ours(kind):
    return make_recipe(OURS[kind], {}).build_encoder(standard_montage(tuple(CAP)), seed=0)


@pytest.fixture(params=[*SMALL, "evenband", "fame", "brainpro", "torch"])
def pretrained(request, saved):
    if request.param == "torch":  # whose fused path, outside training, calls none of its layers
        layer = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)
        return evenband.Wrapped(nn.Sequential(nn.Linear(400, 16), layer)).eval()
    return encoder(saved[request.param]) if request.param in SMALL else ours(request.param)


def test_training_changes_the_blocks_at_low_rank_and_nothing_else(pretrained):
    transformer = pretrained.for_finetuning().eval()
    signal, before = microvolts(), {k: t.clone() for k, t in transformer.state_dict().items()}
    trainable = {name for name, p in transformer.named_parameters() if p.requires_grad}
    with torch.no_grad():
        untrained = transformer(signal, CAP)
    with low_rank(transformer, Lora(rank=2), pretrained):
        factors = {name: p for name, p in transformer.named_parameters() if p.requires_grad}
        tokens = transformer(signal, CAP)
        torch.testing.assert_close(tokens, untrained, atol=1e-3, rtol=1e-3)
        (tokens * torch.randn_like(tokens)).sum().backward()
        torch.optim.Adam(factors.values(), 0.01).step()
        with torch.no_grad():
            adapted = transformer(signal, CAP)
    assert not torch.allclose(adapted, untrained, atol=1e-3)
    with torch.no_grad():
        torch.testing.assert_close(transformer(signal, CAP), adapted, atol=1e-4, rtol=1e-4)
    after = transformer.state_dict()
    assert after.keys() == before.keys()
    assert trainable == {name for name, p in transformer.named_parameters() if p.requires_grad}
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    redrawn = {name for name in before if name.endswith("transformer.positions")}  # BrainPro's
    assert redrawn <= set(changed)
    for name in set(changed) - redrawn:
        assert torch.linalg.matrix_rank(after[name] - before[name], atol=1e-5) in (1, 2)
        assert not any(word in name for word in ("tokenizer", "patch", "front", "model.0"))
    # No layer of the first block is bypassed, be it called or only read.
    first = [name for name in before if name.startswith(first_block(transformer))]
    assert {name for name in first if before[name].ndim == 2} <= set(changed)
    assert len(first) >= 4


def first_block(transformer):
    if hasattr(transformer, "network"):
        return f"network.{transformer.blocks}.0."
    return ("blocks.0.", "branches.shared.transformer.layers.0.", "model.1.")


@pytest.mark.parametrize("kind", ["mlp", "bandpower"])
def test_a_model_without_transformer_blocks_is_refused(kind):
    other = ours(kind) if kind in OURS else build_encoder({"kind": kind})
    with (
        pytest.raises(EvenbandError, match=f"{kind} model has none"),
        low_rank(other, Lora(), other),
    ):
        pass


@pytest.mark.parametrize("model", ["random:fame-mlp", "braindecode:EEGNet"])
def test_the_mode_refuses_other_networks(small_cohort, model):
    with pytest.raises(EvenbandError, match="Use --mode finetune"):
        evenband.evaluate(small_cohort, model, mode="lora", folds=2)


def test_a_decoder_holds_updates_of_the_given_rank_and_needs_no_peft(
    small_cohort, saved, tmp_path, monkeypatch
):
    config = {"finetune": {"steps": 3, "lora": {"rank": 3}}}
    how = {
        "mode": "lora",
        "config": config,
        "folds": 2,
        "window": 2,
        "stride": 6,
        "precision": "fp32",
    }
    evenband.fit(small_cohort, saved["Labram"], out=tmp_path / "decoder", **how)
    monkeypatch.setitem(sys.modules, "peft", None)
    decoder = evenband.load(tmp_path / "decoder")
    assert decoder.score["mode"] == "lora"
    tuned, original = decoder.encoder, encoder(saved["Labram"])
    update = tuned.network.blocks[0].attn.qkv.weight - original.network.blocks[0].attn.qkv.weight
    assert torch.linalg.matrix_rank(update, rtol=1e-2) == 3
    assert torch.equal(tuned.network.cls_token, original.network.cls_token)
    assert len(evenband.predict(small_cohort, tmp_path / "decoder"))
    with pytest.raises(EvenbandError, match=r'pip install "evenband\[lora\]"'):
        evenband.fit(small_cohort, saved["Labram"], out=tmp_path / "other", **how)
