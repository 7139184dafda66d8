"""The audit of a checkpoint and its twin, beside the plain way to do it.

    python benchmarks/audit.py [DATA] [--model CHECKPOINT]

The plain version runs in fp32, trains one perceptron after another for each band and target, and
takes its distances from POT. It has the same windows, examples, width and limit on steps. Both
also audit the identity encoder, whose true B_low is 0. Without DATA the cohort is simulated, and
without a checkpoint one is pretrained for a few steps, which costs the same to audit.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import ot
import torch
from sklearn.decomposition import PCA
from torch import nn

import evenband
from evenband.bias.examples import collect_examples
from evenband.bias.metrics import bias_metrics
from evenband.bias.sample import draw_sample, spread, within
from evenband.bias.settings import AuditSettings
from evenband.data.opening import open_corpus
from evenband.data.splits import SUBSETS
from evenband.experiment.job import Job
from evenband.experiment.resolving import resolve_models
from evenband.experiment.sources import Context
from evenband.models.spectra import band_pass
from evenband.training.runtime import CPU

SETTINGS = AuditSettings()


def plain_loss(features, target, train, validation, test):
    features = (features - features[train].mean(0)) / features[train].std(0)
    target = (target - target[train].mean(0)) / target[train].std()
    hidden = SETTINGS.hidden
    layers = [nn.Linear(features.shape[1], hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Linear(hidden, target.shape[1]))
    optimizer, checks = torch.optim.AdamW(model.parameters(), 3e-3), []

    def error(rows):
        return (model(features[rows]) - target[rows]).square().mean()

    for step in range(1, SETTINGS.steps + 1):
        optimizer.zero_grad()
        error(train[torch.randint(len(train), (256,))]).backward()
        optimizer.step()
        if step % 25 == 0:
            with torch.no_grad():
                checks.append((error(validation[:2048]).item(), error(test).item()))
            if len(checks) - checks.index(min(checks)) > 3:
                break
    return min(checks)[1] / target[test].square().mean().item()


@torch.no_grad()
def plain_distances(encoder, sample, bands):
    windows, chunks = sample.windows[spread(sample.rows("test"), SETTINGS.similarity_windows)], []
    for _, montage, values in windows.chunks(32):
        signal = torch.from_numpy(values)
        inputs = [signal, *(band_pass(signal, (band,))[:, :, 0] for band in bands)]
        chunks.append(torch.stack([encoder.encode(one, montage).mean((1, 2)) for one in inputs]))
    rows = torch.cat(chunks, 1).flatten(0, 1).numpy()
    projected = PCA(min(SETTINGS.components, *rows.shape)).fit_transform(rows)
    whole, *narrow = np.split(projected, len(bands) + 1)
    return [ot.emd2([], [], ot.dist(whole, band, "euclidean")) for band in narrow]


def plain(data, model):
    """The first encoder's B_low for the waveform and for the power."""
    torch.manual_seed(0)
    job, corpus = Job.make(0, "cpu", "fp32", None), open_corpus(data)
    sample, found = draw_sample(corpus, SETTINGS.windows), []
    bands = within(sample.passband)
    for each in resolve_models(model, job):
        encoder = each.source.encoder(Context(job, corpus))
        plain_distances(encoder, sample, bands)
        examples = collect_examples(encoder, sample, bands, SETTINGS, CPU)
        part = sample.windows.table["part"].to_numpy()[examples.windows]
        rows = [torch.from_numpy(np.flatnonzero(part == name)) for name in SUBSETS]
        for targets in (examples.coefficients, examples.cosines.log_power(examples.coefficients)):
            losses = [plain_loss(examples.features, band, *rows) for band in targets.unbind(1)]
            centres = np.array([band.centre for band in bands])
            found.append(bias_metrics(np.clip(losses, SETTINGS.floor, 1), centres)["b_low"])
    return found[:2]


def ours(data, model):
    first = evenband.audit(data, model, device="cpu")["encoders"][0]
    return [first[target]["b_low"] for target in ("waveform", "power")]


def measure(version, data, model):
    started, cpu_started = time.perf_counter(), time.process_time()
    version(data, model)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (2**30 if sys.platform == "darwin" else 2**20)
    identity = evenband.Wrapped(nn.Identity(), per_channel=True, patch=1)
    return seconds, cpu_seconds, gigabytes, version(data, identity)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?")
    parser.add_argument("--model", help="a checkpoint folder")
    options, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        data = options.data or evenband.simulate(Path(folder, "cohort"), subjects=36, channels=19)
        open_corpus(data)  # so that neither version pays for preparing it
        model = options.model or evenband.pretrain(data, out=Path(folder, "run"), steps=5)
        for name, version in (("plain", plain), ("evenband", ours)):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                results[name] = process.submit(measure, version, data, model).result()
    print(
        f"{torch.get_num_threads()} threads\n\n| version | seconds | CPU seconds | speed | "
        "peak memory, GB | B_low of the identity: waveform, power |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, (seconds, cpu_seconds, gigabytes, biases) in results.items():
        shown = ", ".join("–" if bias is None else f"{bias:+z.0f}" for bias in biases)
        speed = results["plain"][0] / seconds
        print(
            f"| {name} | {seconds:.1f} | {cpu_seconds:.1f} | {speed:.1f}x | {gigabytes:.1f} "
            f"| {shown} |"
        )


if __name__ == "__main__":
    main()
