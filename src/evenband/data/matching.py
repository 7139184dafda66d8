"""Finding the sketches that share signal, by sorting landmarks and not by trying all pairs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenband.data.sketch import LANDMARK, ONLY_CHANNEL
from evenband.recordings.recording import SFREQ

_MOST_DIFFERING_BITS = 16  # of 128, where strangers differ in 64
_NEIGHBOURS = 16  # among landmarks with one word in common; it keeps the time linear
_SLACK_ROWS = SFREQ / 4  # a causal filter delays each band by its own amount
_ROWS_APART = 4 * SFREQ


class Match(NamedTuple):
    """Sketch `second`, which comes later in the list, begins at row `shift` of sketch `first`."""

    first: int
    second: int
    shift: int


def find_matches(sketches: Sequence[np.ndarray]) -> list[Match]:
    """One alike landmark can be chance. A match is several that agree on the shift in time."""
    landmarks = np.frombuffer(b"".join(sketch.tobytes() for sketch in sketches), LANDMARK)
    ends = np.cumsum([len(sketch) for sketch in sketches])
    pairs = np.hstack([np.empty((2, 0), int), *_alike(landmarks)])
    (first, second), (ours, theirs) = ends.searchsorted(pairs, "right"), landmarks[pairs]
    hits = pd.DataFrame(
        {
            "first": first,
            "second": second,
            "shift": ours["row"].astype(int) - theirs["row"],
            "row": ours["row"],
            "band": ours["band"],
            "derivation": ours["derivation"],
            "is_alone": np.maximum(ours["derivation"], theirs["derivation"]) == ONLY_CHANNEL,
        }
    )[first != second].sort_values(["first", "second", "shift"])
    is_other_pair = hits[["first", "second"]].diff().ne(0).any(axis=1)
    agreeing = hits.groupby((is_other_pair | (hits["shift"].diff() > _SLACK_ROWS)).cumsum())
    least, most = agreeing.min(), agreeing.max()
    # Channels echo each other, so only another band or moment is new evidence. And two people's
    # files can share one channel, such as a stimulus track.
    is_repeated = (most["band"] > least["band"]) | (most["row"] - least["row"] > _ROWS_APART)
    is_widespread = (most["derivation"] > least["derivation"]) | most["is_alone"]
    matches = least.assign(n_hits=agreeing.size())[is_repeated & is_widespread]
    best = matches.sort_values("n_hits", kind="stable").drop_duplicates(
        ["first", "second"], keep="last"
    )
    return sorted(Match(*row) for row in best[list(Match._fields)].to_numpy().tolist())


def matches_between(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> np.ndarray:
    """`(2, n)`: a place in `ours` and a place in `theirs` for each pair that shares signal."""
    matches = find_matches([*ours, *theirs])
    pairs = [
        (first, second - len(ours)) for first, second, _ in matches if first < len(ours) <= second
    ]
    return np.array(pairs, int).reshape(-1, 2).T


def _alike(landmarks: np.ndarray) -> Iterator[np.ndarray]:
    """`(2, n)` indices, the lower first, of landmarks with one equal word and few unequal bits."""
    bits, bands = landmarks["bits"], landmarks["band"]
    for word in bits.T:
        # With the index in the low half, a plain sort does the work of a far slower argsort.
        keys = word.astype(np.uint64) << 32
        keys |= np.arange(len(keys), dtype=np.uint32)
        keys.sort()
        words, indices = (keys >> 32).astype(np.uint32), keys.astype(np.uint32)
        places = np.flatnonzero(words[1:] == words[:-1])
        for distance in range(1, _NEIGHBOURS + 1):
            places = places[places + distance < len(words)]
            places = places[words[places] == words[places + distance]]
            ours, theirs = pairs = indices[[places, places + distance]]
            differing = np.bitwise_count(bits[ours] ^ bits[theirs]).sum(axis=1)
            yield pairs[:, (differing <= _MOST_DIFFERING_BITS) & (bands[ours] == bands[theirs])]
