"""A pretraining step of BrainPro at the paper's size, beside a plain fp32 version of it.

    python benchmarks/brainpro.py [--batch-size 8] [--channels 60] [--steps 3]

The plain version follows the method's description line by line, with torch's own layers. It reads
the same weights and masks, so the two can be compared number for number. The input is simulated.
Each version is timed in a process of its own, which gives its peak memory and leaves the plain one
with the default allocator. Both take the same optimiser step. The gradient's error is relative.
"""

import argparse
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from torch.nn import functional as F

from evenband.data.batches import SubBatch
from evenband.models.brainpro.template import REGIONS, TEMPLATE, region_of
from evenband.models.channels import standard_montage
from evenband.objectives.reconstruction import random_mask
from evenband.training.loop import make_optimizer, train
from evenband.training.recipes import make_recipe
from evenband.training.runtime import CPU, Runtime, has_native_bf16

PATCH = 20
PRIOR = {
    "affect": lambda letters: letters not in ("P", "PO", "O"),
    "motor": lambda letters: letters in ("FC", "C", "TP", "CP", "P", "PO"),
    "other": lambda letters: True,
}


def plain_linear(layer, values):
    return F.linear(values, layer.weight, layer.bias)


def plain_transformer(module, tokens):
    tokens = tokens + module.positions[: tokens.shape[1]]
    for layer in module.layers:
        parts = plain_linear(layer.query_key_value, layer.norm(tokens)).chunk(3, dim=-1)
        query, key, value = (part.unflatten(2, (layer.heads, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(query, key, value)
        tokens = tokens + plain_linear(layer.out, attended.transpose(1, 2).flatten(2))
        tokens = tokens + layer.feed_forward(tokens)
    return module.norm(tokens)


def plain_branch(branch, signal, names):
    front, maps = branch.front, signal[:, None]  # (window, map, channel, time)
    for convolution, norm in zip(front.convolutions, front.norms, strict=True):
        maps = F.gelu(norm(convolution(maps)))
    members = {
        row: channels
        for row, region in enumerate(REGIONS)
        if (channels := [i for i, name in enumerate(names) if region_of(name) == region])
    }
    in_region = torch.tensor(
        [[float(i in each) for i in range(len(names))] for each in members.values()]
    )
    means = torch.einsum("rc,bmct->bmrt", in_region / in_region.sum(1, keepdim=True), maps)
    paths = [
        (maps, front.banks["channel"][[TEMPLATE.index(name) for name in names]]),
        (means, front.banks["region"][list(members)]),
    ]
    gains, biases = front.filter_norm.weight.chunk(2), front.filter_norm.bias.chunk(2)
    rows = [
        F.group_norm(F.gelu(torch.einsum("bmct,cf->bfmt", values, filters)), 4, gain, bias)
        for (values, filters), gain, bias in zip(paths, gains, biases, strict=True)
    ]
    patches = torch.cat(rows, dim=1).unflatten(3, (-1, PATCH)).permute(0, 3, 1, 4, 2).flatten(2)
    return plain_transformer(branch.transformer, F.gelu(plain_linear(front.embedding, patches)))


def plain_loss(objective, batch, epoch):
    """For batches of one group a dataset, whose channels are in the template's order."""
    branches, reconstruction, separation = objective.encoder.branches, 0, 0
    for group in batch:
        signal, names = group.signal / objective.encoder.settings.scale, group.montage.ch_names
        cells = signal.unflatten(2, (-1, PATCH))
        hidden = random_mask(cells.shape[:3], 0.5, signal.device, group.seeds)
        masked = torch.where(hidden[..., None], objective.mask_patch, cells).flatten(2)
        shared = plain_branch(branches["shared"], masked, names)
        active = plain_branch(branches[group.process], masked, names)
        with torch.no_grad():
            inactive = [
                plain_branch(branches[p], masked, names) for p in PRIOR if p != group.process
            ]
        decoder = objective.decoders[group.process]
        decoded = decoder.out(
            plain_transformer(decoder.transformer, torch.cat([active, shared], 2))
        )
        everywhere = decoded.unflatten(2, (len(TEMPLATE), PATCH)).transpose(1, 2).flatten(2)
        error = everywhere[:, [TEMPLATE.index(name) for name in names]] - signal
        prior = torch.tensor([float(PRIOR[group.process](name[:-1])) for name in names])
        weights = 0.5 + torch.sigmoid(epoch * (prior - 0.5))
        reconstruction += (weights[:, None] * error**2).mean() / len(batch)
        for other in (shared, *inactive):
            cosine = F.cosine_similarity(active, other, dim=-1)
            separation += (cosine - 0.1).clamp(min=0).mean() / len(batch)
    return {
        "loss": reconstruction + separation,
        "reconstruction": reconstruction,
        "separation": separation,
    }


def build(version, options):
    """The objective, its recipe, a runtime, and a function that gives a step's losses."""
    recipe = make_recipe("brainpro", {})
    spread = torch.linspace(0, len(TEMPLATE) - 1, options.channels).round().int()
    montage = standard_montage(tuple(TEMPLATE[slot] for slot in spread))
    objective = recipe.build_objective(recipe.build_encoder(montage, seed=0), seed=0)
    with CPU.seeded(0):
        signal = 20 * torch.randn(options.batch_size, options.channels, 2000)
    batch = [SubBatch(signal, montage, torch.full((len(signal),), 75.0), process="affect")]
    if version == "plain":
        return objective, recipe, CPU, lambda step: plain_loss(objective, batch, epoch=15)
    runtime = Runtime.choose("cpu", version)
    return objective, recipe, runtime, lambda step: objective.loss(batch, progress=0.5)


def measure(version, options):
    objective, recipe, runtime, losses_at = build(version, options)
    with runtime.seeded(0), runtime.autocast():
        loss = losses_at(0)["loss"]
    loss.backward()
    gradient = torch.cat([p.grad.flatten() for p in objective.parameters() if p.grad is not None])
    objective.zero_grad()
    optimizer, steps = make_optimizer(objective, recipe.training), range(options.steps + 1)
    clock = time.process_time if options.cpu_time else time.perf_counter
    records = train(objective, losses_at, optimizer, recipe.training, steps, runtime, seed=0)
    ends = torch.tensor([clock() for _ in records], dtype=torch.float64)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (2**30 if sys.platform == "darwin" else 2**20)
    return statistics.median(ends.diff().tolist()), gigabytes, loss.item(), gradient.numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--channels", type=int, default=60)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    options = parser.parse_args()
    results = {}
    for version in ["plain", "fp32"] + ["bf16"] * has_native_bf16(CPU.device):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            results[version] = process.submit(measure, version, options).result()
    print(
        f"{options.batch_size} windows of 10 s and {options.channels} channels, "
        f"{torch.get_num_threads()} threads\n\n"
        "| version | seconds a step | speed | peak memory, GB | loss | gradient's error |\n"
        "|---|--:|--:|--:|--:|--:|"
    )
    plain_seconds, _, _, plain_gradient = results["plain"]
    for version, (seconds, gigabytes, loss, gradient) in results.items():
        name = "plain, fp32" if version == "plain" else f"evenband, {version}"
        error = (((gradient - plain_gradient) ** 2).sum() / (plain_gradient**2).sum()) ** 0.5
        print(
            f"| {name} | {seconds:.2f} | {plain_seconds / seconds:.1f}x | {gigabytes:.1f} "
            f"| {loss:.5f} | {error:.1e} |"
        )


if __name__ == "__main__":
    main()
