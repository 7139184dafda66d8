"""What each of two processes does for test_processes.py, in one launch since starting is slow."""

import os
import signal
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest import mock

from training import runs

import evenband
from evenband.errors import EvenbandError

RUNS = {
    "ddp": {"model": "fame-tiny", "accumulate": 3},  # six parts of five windows: one is empty
    "tokens": {"model": "fame-tiny", "batch_tokens": 100},
    "fsdp": {"model": "fame-tiny", "shard": True, "accumulate": 3, "recompute": True},
    "own": {"model": "evenband-tiny", "shard": True, "accumulate": 2},
    "brainpro": {"model": "brainpro-tiny", "accumulate": 2},
    "one-then-two": {"model": "fame-tiny", "shard": True},
}


def finetune(data, out):
    config = runs.FAME | {"finetune": {"steps": 4, "batch_size": 6, "dropout": 0.0}}
    options = {"steps": 2, "split": "holdout", "window": 2, "precision": "fp32", "device": "cpu"}
    with mock.patch("evenband.api.evaluation.write_report", return_value=None):
        evenband.evaluate(data, "fame-tiny", mode="finetune", out=out, config=config, **options)


def main(folder, *corpora):
    rank = int(os.environ["RANK"])
    for name, options in RUNS.items():
        runs.pretrain(corpora, folder / name, **options)
    only_the_second = runs.signal_after(3, signal.SIGTERM) if rank else nullcontext()
    with only_the_second, suppress(SystemExit):
        runs.pretrain(corpora, folder / "two-then-one", shard=True)
    try:
        runs.pretrain(corpora, folder / "ddp", learning_rate=0.5)
    except EvenbandError as error:
        (folder / f"refused-{rank}").write_text(str(error))
    finetune(corpora[0], folder / "finetune")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
