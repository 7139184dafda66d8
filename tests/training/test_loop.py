import copy
import json
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from training import runs

from evenband.data.corpus import Corpus
from evenband.data.opening import open_corpora
from evenband.errors import EvenbandError
from evenband.models import transformer
from evenband.training.failures import check_memory
from evenband.training.loop import NonFiniteLoss, make_optimizer, train
from evenband.training.pretraining import Pretraining
from evenband.training.recipes import make_recipe
from evenband.training.runtime import CPU, Runtime
from evenband.training.schedule import Schedule


def planned(corpora, model="fame-tiny", **training):
    opened = open_corpora(corpora)
    changes = {"window": 2, "training": {"steps": 8, "batch_size": 5, **training}}
    recipe = make_recipe(model, changes | ({} if "brainpro" in model else runs.FAME))
    return Pretraining(recipe, opened, [np.ones(len(c.recordings), bool) for c in opened], CPU, 0)


@pytest.mark.parametrize("clip", [0, 0.05])
def test_steps_match_a_textbook_loop(clip):
    with CPU.seeded(0):
        ours, inputs = nn.Linear(4, 3), torch.randn(5, 8, 4) * torch.arange(1, 6).view(5, 1, 1)
    theirs = copy.deepcopy(ours)
    schedule = Schedule(clip=clip, learning_rate=0.1, warmup=0.4, weight_decay=0)
    optimizer = torch.optim.AdamW(theirs.parameters(), betas=schedule.betas, weight_decay=0)
    for step in range(5):
        optimizer.param_groups[0]["lr"] = schedule.rate(step, 5)
        theirs(inputs[step]).square().mean().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), clip or np.inf)
        optimizer.step()
        optimizer.zero_grad()

    def losses_of(step):
        return {"loss": ours(inputs[step]).square().mean()}

    list(train(ours, losses_of, make_optimizer(ours, schedule), schedule, range(5), CPU, 0))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("model", ["fame-tiny", "mae-tiny", "brainpro-tiny"])
def test_accumulation_changes_nothing(model, corpora, reference, tmp_path):
    runs.pretrain(corpora, tmp_path, model, accumulate=3)
    runs.assert_same_run(tmp_path, reference(model=model), 1e-3)


def test_recomputing_draws_the_same_dropout(corpora, reference, tmp_path):
    runs.pretrain(corpora, tmp_path, dropout=0.2, recompute=True)
    runs.assert_same_run(tmp_path, reference(dropout=0.2))


def test_recomputing_keeps_fewer_activations(corpora):
    def n_kept(recompute):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda tensor: sizes.append(tensor.numel()) or tensor.detach(), lambda tensor: tensor
        ):
            list(planned(corpora, steps=1, recompute=recompute).steps())
        return sum(sizes)

    assert n_kept(True) < n_kept(False) / 2


def test_a_loss_that_is_not_finite_names_the_recordings_and_changes_no_weight(corpora):
    run = planned(corpora)
    row = run.tiles.segments["recording"][run.tiles._segment_of(run.shuffler(0))[0]]
    before, read = copy.deepcopy(dict(run.objective.named_parameters())), Corpus.read

    def damaged(corpus, recording, *place):
        return read(corpus, recording, *place) * (np.nan if recording == row else 1)

    with mock.patch.object(Corpus, "read", damaged), pytest.raises(NonFiniteLoss) as caught:
        list(run.steps())
    assert "step 1." in str(caught.value)
    assert run.tiles.recordings(run.shuffler(0)[:1])[0] in str(caught.value)
    torch.testing.assert_close(dict(run.objective.named_parameters()), before, rtol=0, atol=0)


def _cuda_is_full(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.parametrize("failure", [_cuda_is_full, lambda *_: torch.empty(2**55)])
def test_running_out_of_memory_names_the_setting(failure, corpora):
    run = planned(corpora, accumulate=2)
    run.objective.loss = failure
    with pytest.raises(EvenbandError, match="accumulate = 4"):
        list(run.steps())


def test_impossible_settings_are_refused_before_training(corpora):
    with pytest.raises(EvenbandError, match=r"16000\.0 GB before any data"):
        check_memory(10**12, CPU, sharded=False)
    with pytest.raises(EvenbandError, match="`shard` is for FAME, MAE"):
        planned(corpora, "brainpro-tiny", shard=True)
    with pytest.raises(EvenbandError, match="one window has up to 18 tokens"):
        planned(corpora, batch_tokens=17)


@pytest.mark.parametrize("model", ["fame-tiny", "mae-tiny", "brainpro-tiny"])
def test_a_step_reads_the_device_once(model, corpora):
    """These calls would make the host wait for a GPU. Only the step's record may."""
    waits = {"item", "tolist", "numpy", "cpu", "nonzero", "new_tensor", "__setitem__"}
    waits |= {"__bool__", "__int__", "__float__", "__index__", "tensor on a device"}
    calls = []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            is_copy = function in (torch.tensor, torch.as_tensor) and "device" in (kwargs or {})
            calls.append("tensor on a device" if is_copy else function.__name__)
            return function(*args, **kwargs or {})

    steps = planned(corpora, model, accumulate=2).steps()
    next(steps)
    with Watch():
        list(steps)
    assert [name for name in calls if name in waits] == ["tolist"] * 7


@pytest.fixture
def compile_with(monkeypatch):
    def use(backend):
        real = torch.compile
        monkeypatch.setattr(torch, "compile", lambda f: real(f, backend=backend, fullgraph=True))

    yield use
    transformer._compiled.cache_clear()
    torch.compiler.reset()


def test_blocks_compile_once_for_all_layers_and_montages(
    compile_with, corpora, reference, tmp_path
):
    graphs, sizes = [], set()

    def counting(graph, _):
        graphs.append(graph)
        return lambda *inputs: (
            sizes.update(x for x in inputs if isinstance(x, int)) or graph(*inputs)
        )

    compile_with(counting)
    runs.pretrain(corpora, tmp_path, compile=True)
    assert len(graphs) == 2  # before attention, and after it
    assert len(sizes) > 4
    runs.assert_same_run(tmp_path, reference(model="fame-tiny"), 1e-3)


def test_a_broken_compiler_is_named_and_training_goes_on(
    compile_with, corpora, reference, tmp_path, capsys
):
    def broken(*_):
        raise OSError("no C compiler")

    compile_with(broken)
    runs.pretrain(corpora, tmp_path, compile=True)
    assert "settings are not at fault" in capsys.readouterr().err
    runs.assert_same_run(tmp_path, reference(model="fame-tiny"))


def test_tensorboard_shows_the_logged_losses(corpora, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    runs.pretrain(corpora, tmp_path, tensorboard=True, batch_tokens=100)
    shown = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [(e.step, e.value) for e in shown] == [
        (row["step"], pytest.approx(row["loss"])) for row in runs.metrics(tmp_path)
    ]
    assert json.loads((tmp_path / "config.json").read_text())["data"]["batch_size"] == 7


def test_apple_gpus_are_chosen_when_present_and_get_fp32(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    assert Runtime.choose() == Runtime(torch.device("mps"), "fp32")
