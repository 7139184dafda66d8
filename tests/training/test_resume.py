import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest
from filelock import FileLock
from training import runs

import evenband
from evenband.errors import EvenbandError
from evenband.models.checkpoint import saved_step

CONFIG = "[encoder]\nwidth = 32\nlayers = 2\nheads = 2\ndropout = 0.2\n"


def freeze_when(process, condition):
    """Returns with the process stopped at a moment at which `condition` holds."""
    while process.poll() is None:
        if condition():
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.02)
            if condition():
                return
            process.send_signal(signal.SIGCONT)
        time.sleep(0.0005)
    pytest.fail("The run ended before that moment.")


def test_a_real_process_killed_while_saving_ends_with_the_same_weights(corpora, tmp_path):
    out, config = tmp_path / "killed", tmp_path / "small.toml"
    config.write_text(CONFIG)
    options = {"steps": 60, "batch_size": 5, "window": 2, "save_every": 3, "config": config}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    command = [sys.executable, "-m", "evenband", "pretrain", *corpora, "--out", out, *flags]
    state, scratch = out / "state.safetensors", out / ".partial-state.safetensors"

    with subprocess.Popen([*command, "--device=cpu"]) as process:
        try:
            freeze_when(process, lambda: state.exists() and (scratch / state.name).exists())
        finally:
            process.kill()
    killed_at = saved_step(state)
    assert 0 < killed_at < len(runs.metrics(out))

    with subprocess.Popen([*command, "--device=cpu"], stderr=subprocess.PIPE, text=True) as process:
        try:
            freeze_when(process, lambda: saved_step(state) > killed_at)
        finally:
            process.terminate()
            process.send_signal(signal.SIGCONT)
        said = process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    assert f"resuming after step {killed_at} " in said
    assert f"saved after step {len(runs.metrics(out))} " in said

    for folder in (out, tmp_path / "undisturbed"):
        evenband.pretrain(corpora, out=folder, device="cpu", **options)
    runs.assert_same_run(out, tmp_path / "undisturbed")
    assert not list(out.rglob(".partial-*.safetensors"))


@pytest.mark.parametrize(
    "options", [{"dropout": 0.2}, {"model": "brainpro-tiny"}], ids=["fame", "brainpro"]
)
def test_ctrl_c_saves_first(options, corpora, reference, tmp_path):
    with runs.signal_after(1), pytest.raises(KeyboardInterrupt):
        runs.pretrain(corpora, tmp_path, **options)
    assert saved_step(tmp_path / "model.safetensors") == 1
    runs.pretrain(corpora, tmp_path, **options)
    runs.assert_same_run(tmp_path, reference(**options))


@pytest.fixture(scope="module")
def stopped(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    with runs.signal_after(2), pytest.raises(KeyboardInterrupt):
        runs.pretrain(corpora, folder, dropout=0.2)
    return folder


@pytest.fixture
def halfway(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / "halfway")


def test_a_full_disk_keeps_the_last_checkpoint(halfway, corpora, reference):
    before = (halfway / "state.safetensors").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(EvenbandError, match="Free some space"):
            runs.pretrain(corpora, halfway, dropout=0.2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (halfway / "state.safetensors").read_bytes() == before
    assert not list(halfway.glob(".partial-*"))
    runs.pretrain(corpora, halfway, dropout=0.2)
    runs.assert_same_run(halfway, reference(dropout=0.2))


def test_a_changed_run_is_refused_with_the_difference_named(halfway, corpora):
    with pytest.raises(EvenbandError, match=r"training\.learning_rate"):
        runs.pretrain(corpora, halfway, dropout=0.2, learning_rate=0.1)
    with pytest.raises(EvenbandError, match=r"data\.dataset 2"):
        runs.pretrain(corpora[:1], halfway, dropout=0.2)


def test_memory_settings_may_change_on_resuming(halfway, corpora, capsys):
    runs.pretrain(corpora, halfway, dropout=0.2, accumulate=2, recompute=True)
    assert "resuming after step 2 of 6" in capsys.readouterr().err


def test_a_second_run_in_one_folder_is_refused(halfway, corpora):
    with FileLock(halfway / ".evenband.running"), pytest.raises(EvenbandError, match="Another run"):
        runs.pretrain(corpora, halfway, dropout=0.2)


def test_a_damaged_state_is_named(halfway, corpora):
    state = halfway / "state.safetensors"
    state.write_bytes(state.read_bytes()[:-100])
    with pytest.raises(EvenbandError, match=r"state\.safetensors has changed since"):
        runs.pretrain(corpora, halfway, dropout=0.2)
