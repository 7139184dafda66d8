"""Functions of batched positive definite matrices. All of them can be exported to ONNX."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import torch
from torch import Tensor

_WORST_CONDITION = 1e9
_N_ROOTS, _N_TERMS = 6, 16


def identity_like(matrices: Tensor) -> Tensor:
    return _identity(matrices.shape[-1], matrices.dtype, matrices.device)


@lru_cache(maxsize=64)
@torch.inference_mode(False)  # a cached tensor is used in training too
def _identity(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.eye(size, device=device).to(dtype)


def mean_eigenvalue(matrices: Tensor) -> Tensor:
    """`(..., 1, 1)`."""
    return (matrices * identity_like(matrices)).sum((-2, -1), keepdim=True) / matrices.shape[-1]


def shrunk(matrices: Tensor, share: float, floor: float) -> Tensor:
    """Moved by `share` towards a multiple of the identity, so that they can be inverted."""
    level = mean_eigenvalue(matrices) + floor
    return (1 - share) * matrices + share * level * identity_like(matrices)


def square_roots(matrices: Tensor, condition: float) -> tuple[Tensor, Tensor]:
    """The root and its inverse, by Newton-Schulz steps: matrix products alone.

    `condition` bounds the mean eigenvalue over the smallest. Each step is stretched as far as
    that bound allows, which halves their number.
    """
    size, identity = matrices.shape[-1], identity_like(matrices)
    trace = size * mean_eigenvalue(matrices)
    root, least = (matrices / trace).reshape(-1, size, size), (size * condition) ** -0.5
    inverse = identity.expand_as(root)
    while 1 - least > torch.finfo(matrices.dtype).eps ** 0.75:
        stretch = math.sqrt(3 / (1 + least + least**2))
        step = torch.baddbmm(identity, inverse, root, beta=1.5 * stretch, alpha=-0.5 * stretch**3)
        root, inverse = root.bmm(step), step.bmm(inverse)
        least *= 1.5 * stretch - 0.5 * stretch**3 * least**2
    return root.reshape_as(matrices) * trace.sqrt(), inverse.reshape_as(matrices) / trace.sqrt()


def logarithm(matrices: Tensor) -> Tensor:
    if torch.compiler.is_exporting():
        return logarithm_by_products(matrices)
    n_threads = min(torch.get_num_threads(), len(matrices))
    if n_threads > 1 and matrices.ndim > 2 and not matrices.requires_grad:
        with ThreadPoolExecutor(n_threads) as pool:  # torch takes a batch one matrix at a time
            return torch.cat(list(pool.map(_logarithm, matrices.chunk(n_threads))))
    return _logarithm(matrices)


def _logarithm(matrices: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrices)
    return vectors * values.log().unsqueeze(-2) @ vectors.mT


def logarithm_by_products(matrices: Tensor) -> Tensor:
    """ONNX has no eigendecomposition. Roots bring a matrix near 1, where the series is short."""
    level, identity = mean_eigenvalue(matrices), identity_like(matrices)
    root = matrices / level
    for taken in range(_N_ROOTS):
        root, _ = square_roots(root, _WORST_CONDITION ** (0.5**taken))
    excess, series = root - identity, identity / _N_TERMS
    for power in range(_N_TERMS - 1, 0, -1):
        series = identity / power - excess @ series
    return 2**_N_ROOTS * excess @ series + level.log() * identity


def upper_triangle(matrices: Tensor) -> Tensor:
    """Each matrix as a vector of the same norm."""
    places, gains = _triangle(matrices.shape[-1], matrices.dtype, matrices.device)
    return matrices.flatten(-2).index_select(-1, places) * gains


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _triangle(size: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    rows, columns = torch.triu_indices(size, size, device=device)
    return rows * size + columns, (2 - (rows == columns).to(dtype)).sqrt()
