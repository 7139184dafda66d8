"""Two gloo processes on loopback, started by torchrun, against one process."""

import json
import os
import socket
import subprocess
import sys

import pandas as pd
import pytest
from training import ranks, runs

from evenband.models.checkpoint import saved_step


@pytest.fixture(scope="module")
def launched(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    with runs.signal_after(3), pytest.raises(KeyboardInterrupt):
        runs.pretrain(corpora, folder / "one-then-two")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OMP_NUM_THREADS": "1",
        "EVENBAND_CACHE": str(folder / "cache"),
    }
    command = [*torchrun, "-m", "training.ranks", folder, *corpora]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            (folder / "said").write_text(process.communicate(timeout=300)[1])
        finally:
            process.terminate()  # torchrun passes it on to the ranks
    assert process.returncode == 0, (folder / "said").read_text()
    return folder


@pytest.mark.parametrize("name", ranks.RUNS)
def test_two_processes_match_one(name, launched, reference):
    options = {k: v for k, v in ranks.RUNS[name].items() if k in ("model", "batch_tokens")}
    assert json.loads((launched / name / "config.json").read_text())["processes"] == 2
    runs.assert_same_run(launched / name, reference(**options), 1e-3)


def test_a_signal_to_one_process_saves_a_run_that_one_alone_can_finish(
    launched, corpora, reference
):
    folder = launched / "two-then-one"
    assert saved_step(folder / "state.safetensors") == 3
    runs.pretrain(corpora, folder)
    runs.assert_same_run(folder, reference(model="fame-tiny"), 1e-3)


def test_only_the_leader_speaks_and_its_refusal_reaches_all(launched):
    assert (launched / "said").read_text().count("resuming after step 3") == 1
    assert all("learning_rate" in (launched / f"refused-{rank}").read_text() for rank in (0, 1))


def test_fine_tuning_on_two_processes_matches_one(launched, corpora, tmp_path):
    ranks.finetune(corpora[0], tmp_path)
    tables = [
        pd.read_csv(folder / "predictions.csv") for folder in (launched / "finetune", tmp_path)
    ]
    pd.testing.assert_frame_equal(*tables, atol=1e-3)
