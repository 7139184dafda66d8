"""Small pretraining runs, shared by the tests and by the processes that they start."""

import json
import signal
from contextlib import contextmanager
from unittest import mock

import torch
from safetensors.torch import load_file

import evenband
from evenband.training.pretraining import Pretraining
from evenband.training.recipes import merged

STEPS = 6
FAME = {"encoder": {"width": 32, "layers": 2, "heads": 2, "dropout": 0.0}}


def pretrain(data, out, model="fame-tiny", dropout=0.0, steps=STEPS, **training):
    encoder = {} if "brainpro" in model else merged(FAME, {"encoder": {"dropout": dropout}})
    config = encoder | {"training": {"batch_size": 5, **training}}
    options = {"steps": steps, "window": 2, "device": "cpu", "precision": "fp32"}
    with mock.patch("evenband.api.pretraining.write_report", return_value=None):  # it is slow
        return evenband.pretrain(data, model=model, out=out, config=config, **options)


@contextmanager
def signal_after(step, number=signal.SIGINT):
    steps = Pretraining.steps

    def interrupted(run, start):
        for record in steps(run, start):
            if record["step"] == step:
                signal.raise_signal(number)
            yield record

    # A test runner in the background of a shell ignores SIGINT.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with mock.patch.object(Pretraining, "steps", interrupted):
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, earlier)


def metrics(folder):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) | {"seconds": 0, "waited": 0} for line in lines]


def assert_same_run(first, second, tolerance=0.0):
    """Every logged loss and gradient norm, and every weight."""
    logs = [[{k: v or 0.0 for k, v in row.items()} for row in metrics(f)] for f in (first, second)]
    torch.testing.assert_close(*logs, rtol=tolerance, atol=tolerance / 100)
    weights = [load_file(folder / "model.safetensors") for folder in (first, second)]
    # Where a gradient is nearly zero, Adam turns its rounding error into most of a step.
    torch.testing.assert_close(*weights, rtol=0, atol=4 * tolerance)
    one, other = (torch.cat([w[name].flatten() for name in weights[0]]) for w in weights)
    assert (one - other).square().mean().sqrt() <= tolerance / 100
