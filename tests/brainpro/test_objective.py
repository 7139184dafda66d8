"""The losses, the routing and the ablations."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from evenband.errors import EvenbandError
from evenband.models.brainpro import front
from evenband.models.brainpro.template import REGIONS, TEMPLATE
from evenband.objectives.brainpro import channel_weights
from evenband.training.runtime import Runtime

# The method written out with torch's own layers, in another layout and with no shortcut.
plain_loss = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/brainpro.py"))["plain_loss"]


@pytest.fixture
def mixed(group):
    return [
        group("Fp1 F7 F3 Cz P4 O2", "affect", n_windows=3, dataset=0),
        group("Fz C3 C4 CP3", "motor", n_windows=1, dataset=1),
        group("T7 PO7 Oz", "other", n_windows=2, dataset=2),
    ]


def gradients(objective, loss):
    objective.zero_grad()
    loss.backward()
    return {name: p.grad for name, p in objective.named_parameters() if p.grad is not None}


def trained_parts(objective, batch):
    names = gradients(objective, objective.loss(batch, 0.5)["loss"])
    return {".".join(name.removeprefix("encoder.").split(".")[:2]) for name in names}


def shaken(objective):
    """With gains and biases away from 1 and 0, and branches alike enough to be pushed apart."""
    noise = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in objective.parameters():
            if parameter.ndim == 1:
                parameter += 0.2 * torch.randn(parameter.shape, generator=noise)
        for branch in objective.encoder.branches.values():
            branch.transformer.norm.bias += 0.4
    return objective


@pytest.mark.parametrize("in_chunks", [False, True])
def test_losses_and_gradients_equal_the_formulas(build, mixed, in_chunks, monkeypatch):
    if in_chunks:
        monkeypatch.setattr(front, "_CPU_LIMITS", (1, 1))
    objective = shaken(build())
    ours, plain = objective.loss(mixed, 0.1), plain_loss(objective, mixed, epoch=3)
    assert plain["separation"] > 0.01
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(
        gradients(objective, ours["loss"]),
        gradients(objective, plain["loss"]),
        atol=1e-5,
        rtol=1e-3,
    )


def test_bf16_stays_close_to_fp32(build, mixed):
    objective = shaken(build())
    with Runtime.choose("cpu", "bf16").autocast():
        rounded = objective.loss(mixed, 0.1)["loss"]
    exact = objective.loss(mixed, 0.1)["loss"]
    assert rounded.item() == pytest.approx(exact.item(), rel=0.01)
    first, second = (
        torch.cat([each.flatten() for each in gradients(objective, loss).values()])
        for loss in (rounded, exact)
    )
    assert (first - second).norm() < 0.05 * second.norm()


@pytest.mark.parametrize("process", ["affect", "motor", "other"])
def test_inactive_branches_and_decoders_get_no_gradient(build, group, process):
    expected = {"mask_patch", "branches.shared", f"branches.{process}", f"decoders.{process}"}
    assert trained_parts(build(), [group("C3 O2", process)]) == expected


def test_the_rows_of_absent_channels_are_untouched(build, group):
    objective = build()
    found = gradients(objective, objective.loss([group("C3 Cz O2", "motor")], 0.5)["loss"])

    def touched(name, labels):
        rows = found[name].view(len(labels), -1).any(1)
        return [label for label, is_touched in zip(labels, rows, strict=True) if is_touched]

    for branch in ("shared", "motor"):
        banks = f"encoder.branches.{branch}.front.banks"
        assert touched(f"{banks}.channel", TEMPLATE) == ["C3", "Cz", "O2"]
        assert touched(f"{banks}.region", REGIONS) == ["C left", "O right"]
    assert touched("decoders.motor.out.weight", TEMPLATE) == ["C3", "Cz", "O2"]


def test_channel_order_does_not_change_the_loss(build, group):
    objective, first = build(), group("O2 TP9 C3 Aux")
    second = replace(group("Aux C3 TP9 O2"), signal=first.signal.flip(1))
    assert objective.loss([first], 0.5) == objective.loss([second], 0.5)


def test_midline_channels_alone_train_no_region_filter(build, group):
    objective = build()
    found = gradients(objective, objective.loss([group("Fz Cz Pz")], 0.5)["loss"])
    assert all(gradient.isfinite().all() for gradient in found.values())
    assert found["encoder.branches.shared.front.banks.channel"].any()
    assert not found["encoder.branches.shared.front.banks.region"].any()


@pytest.mark.parametrize("ablation", [{}, {"random_cue": True}, {"random_retrieval": True}])
def test_the_parts_of_a_step_add_up_to_it(build, mixed, ablation):
    objective, apart = shaken(build(objective=ablation)), shaken(build(objective=ablation))
    outline = [replace(each, signal=each.signal[..., :0]) for each in mixed]
    shares = [apart.loss(mixed[:1], 0.5, outline)]
    whole = objective.loss(mixed, 0.5)
    assert torch.equal(apart.encoder.seen, objective.encoder.seen)
    shares.append(apart.loss(mixed[1:], 0.5, outline))
    torch.testing.assert_close({key: shares[0][key] + shares[1][key] for key in whole}, whole)


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ({"training": {"steps": 600}}, [0, 0, 15, 29]),
        ({"training": {"epochs": 4}}, [0, 0, 2, 3]),
        ({"objective": {"weighting": "fixed"}}, [15] * 4),
        ({"objective": {"weighting": "uniform"}}, [0] * 4),
    ],
)
def test_the_weighting_schedules(build, tables, expected):
    objective = build(**tables)
    assert [objective.sharpness(progress) for progress in (0, 0.03, 0.5, 0.999)] == expected


def test_weights_go_from_equal_to_three_to_one():
    slots = [TEMPLATE.index("C3"), TEMPLATE.index("O1")]
    assert channel_weights("motor", slots, 0).tolist() == [1, 1]
    assert channel_weights("motor", slots, 29).tolist() == pytest.approx([1.5, 0.5], abs=1e-5)


@pytest.mark.parametrize(
    ("removed", "kept"), [("reconstruction", "separation"), ("separation", "reconstruction")]
)
def test_either_loss_can_be_removed(build, mixed, removed, kept):
    both = shaken(build()).loss(mixed, 0.5)
    alone = shaken(build(objective={removed: 0})).loss(mixed, 0.5)
    torch.testing.assert_close(alone, {"loss": both[kept], kept: both[kept]})


def test_a_wider_margin_forgives_more(build, mixed):
    losses = [
        shaken(build(objective={"margin": m})).loss(mixed, 0)["separation"] for m in (0, 0.1, 1)
    ]
    assert losses[0] > losses[1] > losses[2] == 0


def test_a_random_cue_trains_every_branch_from_one_process(build, group):
    objective = build(objective={"random_cue": True})
    parts = trained_parts(objective, [group("C3 C4", "affect", n_windows=12)])
    assert {"branches.affect", "branches.motor", "branches.other"} <= parts


def test_random_retrieval_takes_other_rows_at_each_step(build, group):
    objective, steps = build(objective={"random_retrieval": True}), []
    for step in range(2):
        batch = [group("C3 C4 O1 O2", dataset=step)]
        found = gradients(objective, objective.loss(batch, 0)["loss"])
        steps.append(found["encoder.branches.shared.front.banks.channel"].any(1).tolist())
    assert sum(steps[0]) == sum(steps[1]) == 4
    assert steps[0] != steps[1]


def test_held_out_losses_mark_no_branch_as_trained(build, mixed):
    objective = build().eval()
    objective.loss(mixed, 1.0)
    assert not objective.encoder.seen.any()


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"objective": {"reconstruction": 0, "separation": 0}}, "no loss"),
        ({"objective": {"kind": "fame"}}, "cannot train a brainpro"),
        ({"window": 11}, "raise `positions`"),
        ({"encoder": {"branches": "S+X"}}, "branches"),
        ({"encoder": {"maps": 6}}, "multiple of 4"),
    ],
)
def test_impossible_settings_are_refused(build, tables, message):
    with pytest.raises(EvenbandError, match=message):
        build(**tables)
