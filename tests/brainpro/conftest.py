import pytest
import torch

from evenband.data.batches import SubBatch
from evenband.models.channels import standard_montage
from evenband.training.recipes import make_recipe


@pytest.fixture
def build():
    """`build(**tables)` gives brainpro-tiny's objective, for windows of 1 s."""

    def built(**tables):
        recipe = make_recipe("brainpro-tiny", {"window": 1} | tables)
        return recipe.build_objective(recipe.build_encoder(standard_montage(("Cz",)), 0), 0)

    return built


@pytest.fixture
def group():
    """`group("C3 C4", process)` gives windows of noise."""

    def made(names, process="other", n_windows=3, dataset=0, n_times=200):
        montage, noise = (
            standard_montage(tuple(names.split())),
            torch.Generator().manual_seed(dataset),
        )
        signal = 20 * torch.randn(n_windows, len(montage.ch_names), n_times, generator=noise)
        seeds = torch.randint(2**32, (n_windows,), generator=noise)
        bandwidth = torch.full((n_windows,), 75.0)
        return SubBatch(signal, montage, bandwidth, process=process, dataset=dataset, seeds=seeds)

    return made
