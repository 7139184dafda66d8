import zlib

import numpy as np
import pytest
import torch

from evenband.data.vocabulary import plain
from evenband.models import text


class BagOfWords:
    """In place of the sentence encoder, which would have to be downloaded."""

    def encode(self, texts, **_):
        def vector(word):
            return np.random.default_rng(zlib.crc32(word.encode())).normal(size=384)

        sums = np.array([sum(map(vector, plain(words).split())) for words in texts])
        return torch.nn.functional.normalize(torch.tensor(sums).float(), dim=1)


@pytest.fixture(autouse=True, scope="package")
def no_download():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_loaded", lambda _: BagOfWords())
        yield
