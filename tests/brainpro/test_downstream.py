"""The encoder as a task uses it, and the head."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from evenband.decoding.decoder import Decoder, Wiring
from evenband.decoding.embedder import Embedder
from evenband.decoding.input_spec import InputSpec
from evenband.decoding.learners.gradient import Supervision
from evenband.errors import EvenbandError
from evenband.models.channels import standard_montage
from evenband.models.registry import build_encoder
from evenband.training.recipes import make_recipe

NAMES = ("Fz", "C3", "C4", "O1")
CAP = standard_montage(NAMES)
SIGNAL = 20 * torch.randn(2, 4, 200, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def encoder(build):
    """As if pretrained on affect and motor data."""
    built = build().encoder.eval()
    built.note_trained("affect", CAP)
    built.note_trained("motor", standard_montage(("C3", "C4")))
    return built


def tokens(encoder, signal=SIGNAL, **settings):
    return encoder.for_task(None, settings)(signal, NAMES)


def test_a_branch_of_the_papers_recipe_has_its_size():
    with torch.device("meta"):
        branch = make_recipe("brainpro", {}).build_encoder(CAP, 0).branches["shared"]
    assert sum(p.numel() for p in branch.parameters()) == pytest.approx(3.72e6, rel=0.002)


@pytest.mark.parametrize(
    ("process", "settings", "expected"),
    [
        ("affect", {}, ["shared", "affect"]),
        ("motor", {}, ["shared", "motor"]),
        ("other", {}, ["shared", "affect", "motor"]),
        (None, {}, ["shared", "affect", "motor"]),
        ("motor", {"branches": "S"}, ["shared"]),
        ("motor", {"branches": ["affect", "shared"]}, ["shared", "affect"]),
    ],
)
def test_only_the_chosen_branches_are_kept(encoder, process, settings, expected):
    chosen = encoder.for_task(process, settings)
    assert list(chosen.branches) == expected
    each = [tokens(encoder, branches=[name]) for name in expected]
    assert torch.equal(chosen(SIGNAL, NAMES), torch.cat(each, dim=-1))


def test_a_branch_that_saw_no_data_is_refused(build):
    encoder = build().encoder
    encoder.note_trained("affect", CAP)
    for process, settings in [("motor", {}), ("affect", {"branches": "S+O"})]:
        with pytest.raises(EvenbandError, match=r"saw no data.*shared\+affect"):
            encoder.for_task(process, settings)
    assert encoder(SIGNAL, NAMES).shape[-1] == 2 * 64


def test_fusions(encoder):
    shared, affect = tokens(encoder, branches="S"), tokens(encoder, branches="A")
    assert_close(tokens(encoder, branches="S+A", fusion="add"), shared + affect)
    learned = encoder.for_task("affect", {"fusion": "learned"})
    assert_close(learned(SIGNAL, NAMES), (shared + affect) / 2)
    learned.fusion.data[0] = np.log(3)
    rebuilt = build_encoder(learned.description()).eval()
    rebuilt.load_state_dict(learned.state_dict())
    assert_close(rebuilt(SIGNAL, NAMES), 0.75 * shared + 0.25 * affect)


def test_merges(encoder):
    signal = SIGNAL[..., :130]  # seven tokens, the last of them padded
    every = tokens(encoder, signal, merge="all")
    assert every.shape[1] == 7
    runs = torch.stack([every[:, :5].mean(1), every[:, 5:].mean(1)], dim=1)
    assert_close(tokens(encoder, signal, merge="aggr"), runs)
    assert_close(tokens(encoder, signal, merge="mean"), every.mean(1, keepdim=True))


def test_a_long_window_never_reaches_an_untrained_position(encoder):
    assert_close(tokens(encoder, SIGNAL.repeat(1, 1, 2)), tokens(encoder).repeat(1, 2, 1))


@pytest.mark.parametrize("reset", [True, False])
def test_fine_tuning_draws_only_the_positions_afresh(encoder, reset):
    chosen = encoder.for_task("affect", {"reset_positions": reset})
    before, after = chosen.state_dict(), chosen.for_finetuning().state_dict()
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed == [f"branches.{b}.transformer.positions" for b in ("shared", "affect")] * reset


@pytest.mark.parametrize(("retrieval", "feels_midline"), [("channel", True), ("region", False)])
def test_one_retrieval_path_alone(build, retrieval, feels_midline):
    encoder = build(encoder={"retrieval": retrieval}).encoder.eval()
    backwards = SIGNAL.clone()
    backwards[:, 0] = SIGNAL[:, 0].roll(40, -1)  # Fz, with about the same statistics
    change = (encoder(backwards, NAMES) - encoder(SIGNAL, NAMES)).abs().mean()
    assert (change > 0.02) == feels_midline


def test_an_earlier_layer_can_be_read(encoder):
    assert torch.equal(encoder.at_layer(2)(SIGNAL, NAMES), encoder(SIGNAL, NAMES))
    assert not torch.equal(encoder.at_layer(1)(SIGNAL, NAMES), encoder(SIGNAL, NAMES))
    with pytest.raises(EvenbandError, match="only 2 layers"):
        encoder.at_layer(3)


def test_remarks_name_moved_dropped_and_untrained_channels(encoder):
    remarks = encoder.for_task("motor", {}).remarks(standard_montage(("C3", "Fz", "TP9", "Aux")))
    for part in ("TP9 as TP7", "leaves out Aux", "motor branch was never pretrained on Fz"):
        assert part in " ".join(remarks)


def test_uses_of_an_encoder_share_one_recipe():
    changes = {"encoder": {"branches": "S", "fusion": "add", "merge": "mean"}}
    assert make_recipe("brainpro", changes) == make_recipe("brainpro", {})


@pytest.mark.parametrize(("n_classes", "n_logits"), [(2, 1), (4, 4)])
def test_the_papers_head(encoder, n_classes, n_logits):
    head = Supervision(**encoder.finetuning | {"hidden_factor": 8}).readout(128, n_classes)
    shapes = [tuple(p.shape) for p in head.parameters() if p.ndim == 2]
    assert shapes == [(1600, 128), (200, 1600), (n_logits, 200)]
    assert head(torch.ones(3, 128)).shape == (3, n_classes)


def test_a_long_window_averages_the_logits_of_its_pieces(encoder):
    tuned = encoder.for_task("affect", {"merge": "mean"})
    head = Supervision(**encoder.finetuning | {"piece": 0.4}).readout(128, 3)
    decoder = Decoder(
        Embedder.of(tuned, "flatten", InputSpec(channels=CAP, caps=[CAP.ch_names])),
        [head],
        Wiring(classes=list("abc"), n_times=200, piece=80),
    ).eval()
    each = [head(tuned(SIGNAL[..., at : at + 80], NAMES)[:, 0]) for at in (0, 80, 120)]
    assert_close(decoder.logits(SIGNAL, CAP), sum(each) / 3)


def test_the_epoch_is_chosen_by_auroc_or_kappa():
    settings = Supervision(select="kappa_or_auroc")
    ranked = np.array([[0, 1.0], [0, 3], [0, 2], [0, 4]])  # three of four pairs in order
    assert settings.error(ranked, np.array([0, 0, 1, 1])) == pytest.approx(0.25)
    guessed = np.eye(3)[[0, 1, 1, 1, 2, 0]]  # two thirds agree, one third by chance
    assert settings.error(guessed, np.array([0, 0, 1, 1, 2, 2])) == pytest.approx(0.5)
