"""How close each band's embeddings lie to those of the whole signal (equations 2 and 3)."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor

from evenband.bias.metrics import interval, resampled_ratio
from evenband.bias.sample import Sample, spread
from evenband.bias.settings import AuditSettings
from evenband.data.windows import Montage
from evenband.dsp.bands import Band
from evenband.models.encoder import Encoder
from evenband.models.spectra import band_pass
from evenband.progress import progress
from evenband.results.audit import Similarity
from evenband.training.inference import infer
from evenband.training.runtime import Runtime


def transport_costs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far each row of `first` moves in the best matching with an equally large `second`.

    Their mean is the exact Wasserstein-1 distance under Euclidean cost.
    """
    costs = cdist(first, second)
    return costs[linear_sum_assignment(costs)]


def shared_projection(embeddings: np.ndarray, n_components: int) -> np.ndarray:
    """`(n_sets, n_windows, width)` on the leading principal components of all sets together."""
    rows = torch.from_numpy(embeddings).double().flatten(0, 1)
    rows = rows - rows.mean(0)
    if rows.shape[1] > len(rows):
        variances, scores = torch.linalg.eigh(rows @ rows.T)
        rows = (scores * variances.clamp(min=0).sqrt())[:, -n_components:]
    elif rows.shape[1] > n_components:
        rows = rows @ torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -n_components:]
    return rows.unflatten(0, embeddings.shape[:2]).numpy()


def similarity(
    encoder: Encoder,
    sample: Sample,
    bands: Sequence[Band],
    settings: AuditSettings,
    runtime: Runtime,
    seed: int,
) -> Similarity:
    """Each band's distance on held-out windows, as it is and over the bands' mean distance."""
    windows = sample.windows[spread(sample.rows("test"), settings.similarity_windows)]

    def embed(signal: Tensor, montage: Montage) -> Tensor:
        inputs = [signal, *band_pass(signal, tuple(bands)).movedim(-2, 0).contiguous()]
        return torch.stack([encoder.encode(one, montage).float().mean((1, 2)) for one in inputs])

    chunks, order = [], []
    with progress("Encoding single bands", len(windows)) as advance:
        for rows, _, embeddings in infer(encoder, embed, windows, runtime):
            chunks.append(embeddings.cpu().numpy())
            order.append(rows)
            advance(amount=len(rows))
    whole, *narrow = shared_projection(np.concatenate(chunks, axis=1), settings.components)
    costs = np.stack([transport_costs(whole, band) for band in narrow], axis=1)
    relative = limits = None
    if (whole != whole[0]).any() and costs.any():
        groups = windows.table["cluster"].to_numpy()[np.concatenate(order)]
        mean = np.broadcast_to(costs.mean(1, keepdims=True), costs.shape)
        resampled = resampled_ratio(costs, mean, groups, seed)
        relative = (costs.mean(0) / costs.mean()).tolist()
        limits = interval(resampled, groups)
    return Similarity(
        wasserstein=costs.mean(0).tolist(),
        wasserstein_relative=relative,
        wasserstein_relative_ci=limits,
    )
