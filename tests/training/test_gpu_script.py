import importlib
from pathlib import Path


def test_the_gpu_script_runs_on_the_cpu(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setattr(importlib.import_module("pretrain"), "MAX_STEPS", 2)
    assert importlib.import_module("gpu").main(["--small", "--processes=1"]) == 0
    assert capsys.readouterr().out.count("| ok |") == 3
