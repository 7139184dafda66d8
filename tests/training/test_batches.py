import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch

from evenband.data.batches import Shuffler, balanced
from evenband.data.opening import open_corpus
from evenband.data.tiles import Tiles, usable_segments
from evenband.objectives.reconstruction import random_mask
from evenband.training.loading import prefetched, read_parts
from evenband.training.processes import ProcessGroup
from evenband.training.runtime import CPU

SIZES = np.random.default_rng(0).choice([4, 19, 128], 101)


@pytest.mark.parametrize(("budget", "sizes"), [(8, None), (300, SIZES)], ids=["windows", "tokens"])
def test_each_epoch_takes_every_item_once_in_a_new_order(budget, sizes):
    shuffler = Shuffler(101, budget, 0, sizes)
    batches = [shuffler(step) for step in range(shuffler.steps_in(2))]
    first, second = np.concatenate(batches)[:202].reshape(2, 101)
    assert sorted(first) == sorted(second) == list(range(101))
    assert list(first) != list(second)
    for step in (len(batches) - 1, 3):  # as a resumed run asks
        assert list(Shuffler(101, budget, 0, sizes)(step)) == list(batches[step])


def test_a_token_budget_is_met_to_within_one_window():
    shuffler = Shuffler(101, 300, 0, SIZES)
    totals = np.array([SIZES[shuffler(step)].sum() for step in range(200)])
    assert np.abs(totals - 300).max() < 128
    assert totals.mean() == pytest.approx(300, abs=1)


@pytest.mark.parametrize("n_parts", [1, 2, 7, 200])
def test_parts_cover_the_batch_and_cost_about_the_same(n_parts):
    parts = balanced(SIZES, n_parts)
    assert sorted(np.concatenate(parts)) == list(range(101))
    assert np.ptp([SIZES[part].sum() for part in parts]) <= (128 if n_parts > 7 else 4)


def test_processes_take_equally_many_parts_and_each_window_counts_once():
    items = np.array([10, 11, 12])
    parts = [ProcessGroup(rank, 2).divide(items, np.array([4, 64, 19]), 2) for rank in range(2)]
    assert [len(own) for own in parts] == [2, 2]
    counted = [item for own in parts for content, counts in own if counts for item in content]
    assert sorted(counted) == list(items)


def test_a_mask_follows_from_its_seed_and_favours_no_cell():
    seeds, cpu = torch.from_numpy(np.random.default_rng(0).integers(2**32, size=4000)), CPU.device
    masks = random_mask((4000, 6, 4), 0.5, cpu, seeds)
    assert torch.equal(masks[7:9], random_mask((2, 6, 4), 0.5, cpu, seeds[7:9]))
    cells = masks.flatten(1).double()
    assert (cells.sum(1) == 12).all()
    assert (cells.mean(0) - 0.5).abs().max() < 0.035
    # Drawing 12 of 24 correlates any two cells by -1/23.
    assert (cells.T.corrcoef() + 1 / 23)[~torch.eye(24, dtype=bool)].abs().max() < 0.07


def test_prefetching_keeps_order_stays_a_few_ahead_and_leaves_no_thread():
    asked, n_threads = [], threading.active_count()
    with prefetched(
        lambda n: 6 // (3 - n), (asked.append(n) or n for n in range(99)), CPU
    ) as ready:
        assert [next(ready) for _ in range(3)] == [2, 3, 6]
        with pytest.raises(ZeroDivisionError):
            next(ready)
    assert len(asked) < 10
    assert threading.active_count() == n_threads


def test_ten_times_the_corpus_costs_only_its_index(corpora):
    corpus = open_corpus(corpora[0])
    segments = usable_segments([corpus], [np.ones(len(corpus.recordings), bool)])

    def peak(n_copies):
        tiles = Tiles([corpus], pd.concat([segments] * n_copies), 400)
        tracemalloc.start()
        shuffler = Shuffler(len(tiles), 8, 0)
        for step in range(10):
            read_parts(tiles, shuffler(step), (step,), 0, 1, CPU)
        n_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([n_bytes, len(tiles)])

    more_bytes, more_windows = peak(1000) - peak(100)
    assert more_bytes / more_windows < 16  # a window's samples take 14,400
