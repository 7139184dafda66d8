"""The share of new people's windows that a decoder marks as unfamiliar, as recorded and amplified.

    python benchmarks/unfamiliar.py TASK.toml [TASK.toml ...]

The familiar ranges are those of the first fold's training people.
"""

import sys
from dataclasses import replace

import numpy as np

from evenband.data.cutting import labelled_windows
from evenband.data.opening import open_corpus
from evenband.data.splits import make_folds
from evenband.decoding.familiar import Familiar
from evenband.decoding.input_spec import InputSpec
from evenband.dsp.bands import Band

GAINS = (1, 3, 10)

print("| task | " + " | ".join(f"gain {gain}" for gain in GAINS) + " |\n|---|---|---|---|")
for task in sys.argv[1:]:
    corpus = open_corpus(task)
    windows = labelled_windows(corpus)
    fold = make_folds(windows.table, corpus.task)[0]
    train, test = (windows[fold.rows(windows.table, part)] for part in ("train", "test"))
    spec = InputSpec.of(train, corpus.task, any_reference=True)
    band = Band(corpus.task.band[0], spec.bandwidth)
    familiar, shares = Familiar.of(spec.taken(train), band, spec.is_averaged), []
    for gain in GAINS:
        louder = replace(test, reader=lambda *at, g=gain, read=test.reader: g * read(*at))
        marks = [np.zeros(len(test), bool), *familiar.differences(spec.taken(louder)).values()]
        shares.append(f"{np.any(marks, axis=0).mean():.1%}")
    print(f"| {corpus.name} | {' | '.join(shares)} |", flush=True)
