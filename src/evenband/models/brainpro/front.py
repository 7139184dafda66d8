"""A branch's front end: temporal convolutions, topographic retrieval and the patch embedding.

Nearly all of BrainPro's time goes here, and most of that on moving activations 32 times the size
of the input. So they stay in one layout throughout, `(window, channel, time, map)`, and on a CPU
are computed a cache-sized chunk at a time.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from evenband.models.brainpro.settings import NORM_GROUPS, BrainProSettings
from evenband.models.brainpro.template import REGIONS, TEMPLATE, region_means
from evenband.models.kernels import Linear, linear, moved
from evenband.models.spectra import n_samples

_KERNELS = (15, 3, 3)
_EPSILON = 1e-5
# Values in one activation: of a chunk, and of the chunks that keep theirs for the backward pass.
# The rest of a batch computes them again, so its memory here does not grow with its size.
_CPU_LIMITS = (2**21, 2**24)
_ACCELERATOR_LIMITS = (2**27, 2**28)


def picked(values: Tensor, places: list[int], dim: int = 0) -> Tensor:
    """As indexing by a list, which would make a GPU finish its queue first."""
    return values.index_select(dim, moved(torch.tensor(places), values.device))


class FrontEnd(nn.Module):
    recompute = False
    """Whether no chunk keeps its activations for the backward pass."""

    def __init__(self, settings: BrainProSettings) -> None:
        super().__init__()
        self.patch, self.maps = n_samples(settings.patch), settings.maps
        self.convolutions = nn.ModuleList(
            nn.Conv2d(self.maps if layer else 1, self.maps, (1, size), padding=(0, size // 2))
            for layer, size in enumerate(_KERNELS)
        )
        self.norms = nn.ModuleList(nn.GroupNorm(NORM_GROUPS, self.maps) for _ in _KERNELS)
        self.banks = nn.ParameterDict(
            [
                (path, nn.init.xavier_uniform_(torch.empty(n_rows, settings.filters)))
                for path, n_rows in (("channel", len(TEMPLATE)), ("region", len(REGIONS)))
                if settings.retrieval in (path, "both")
            ]
        )
        self.n_filters = len(self.banks) * settings.filters
        self.filter_norm = nn.GroupNorm(len(self.banks) * NORM_GROUPS, self.n_filters)
        self.embedding = Linear(self.n_filters * self.patch * self.maps, settings.width)

    def spatial_filters(self, slots: list[int]) -> Tensor:
        """`(n_filters, len(slots))`. Region means are linear, so both paths are one matrix."""
        paths = []
        for path, bank in self.banks.items():
            if path == "channel":
                paths.append(picked(bank, slots))
            else:
                means = torch.from_numpy(region_means(slots).T).to(bank.dtype)
                paths.append(moved(means, bank.device) @ bank)
        return torch.cat(paths, dim=1).T

    def forward(self, signal: Tensor, slots: list[int]) -> Tensor:
        """`(batch, n_patches, width)` from whole patches of the channels that fill `slots`."""
        filters = self.spatial_filters(slots)
        if torch.compiler.is_exporting():
            return F.gelu(self._embedded(signal, filters))
        per_chunk, kept = _CPU_LIMITS if signal.device.type == "cpu" else _ACCELERATOR_LIMITS
        per_window = max(len(slots), self.n_filters) * signal.shape[-1] * self.maps
        size = max(1, per_chunk // per_window)
        n_kept = 0 if self.recompute else kept // (size * per_window)
        again = partial(checkpoint, self._embedded, use_reentrant=False, preserve_rng_state=False)
        embedded = [
            (again if number >= n_kept and torch.is_grad_enabled() else self._embedded)(
                chunk, filters
            )
            for number, chunk in enumerate(signal.split(size))
        ]
        return F.gelu(torch.cat(embedded))

    def _embedded(self, signal: Tensor, filters: Tensor) -> Tensor:
        maps = signal
        for layer, (convolution, norm) in enumerate(
            zip(self.convolutions, self.norms, strict=True)
        ):
            if layer:
                maps = convolution(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            else:
                maps = _first_convolution(maps, convolution, self.patch)
            maps = F.gelu(_normalised(maps, norm))
        mixed = torch.bmm(filters.expand(maps.shape[0], -1, -1), maps.flatten(2))
        rows = self.filter_norm(F.gelu(mixed)).unflatten(2, (-1, self.patch * self.maps))
        return self.embedding(rows.transpose(1, 2).flatten(2))


def _first_convolution(signal: Tensor, convolution: Any, patch: int) -> Tensor:
    """A convolution from one map suits no kernel, so each patch is multiplied by a band matrix."""
    kernels = convolution.weight.flatten(1)
    n_maps, size = kernels.shape
    shifted = F.pad(kernels, (patch - 1, patch - 1)).unfold(1, patch + size - 1, 1).flip(1)
    spans = F.pad(signal, (size // 2, size // 2)).unfold(-1, patch + size - 1, patch).contiguous()
    values = linear(spans, shifted.transpose(0, 1).flatten(0, 1), convolution.bias.repeat(patch))
    return values.view(*signal.shape, n_maps)


def _normalised(maps: Tensor, norm: Any) -> Tensor:
    if maps.device.type == "cpu" and not torch.compiler.is_exporting():
        return _MapsLastNorm.apply(maps, norm.weight, norm.bias)
    return norm(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _MapsLastNorm(torch.autograd.Function):
    """GroupNorm over `(window, channel, time, map)`.

    In this layout torch's CPU kernels work on one group's few maps at a time, which leaves most of
    each vector register empty. Here every pass runs along rows of many samples.
    """

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        rows, n_maps = _as_rows(maps), len(weight)
        mean = _group_mean(_map_means(rows, n_maps))
        variance = _group_mean(_map_means(rows * rows, n_maps)) - mean.square()
        precision = (variance.clamp(min=0) + _EPSILON).rsqrt()
        context.save_for_backward(rows, weight, mean, precision)
        gain = weight * precision
        shift = _along(rows, bias - mean * gain)
        return torch.addcmul(shift, rows, _along(rows, gain)).view_as(maps)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, weight, mean, precision = context.saved_tensors
        upstream, n_maps = gradient.reshape_as(rows), len(weight)
        of_bias = _map_means(upstream, n_maps)
        of_weight = (_map_means(upstream * rows, n_maps) - mean * of_bias) * precision
        slope = -_group_mean(weight * of_weight) * precision.square()
        shift = -_group_mean(weight * of_bias) * precision - slope * mean
        of_rows = torch.addcmul(_along(rows, shift), rows, _along(rows, slope))
        of_rows.addcmul_(upstream, _along(rows, weight * precision))
        count = rows[0].numel() // n_maps
        return of_rows.view_as(gradient), count * of_weight.sum(0), count * of_bias.sum(0)


def _as_rows(maps: Tensor) -> Tensor:
    n_windows, _, n_times, n_maps = maps.shape
    samples = next(count for count in (40, 20, 10, 4, 2, 1) if n_times % count == 0)
    return maps.reshape(n_windows, -1, samples * n_maps)


def _map_means(rows: Tensor, n_maps: int) -> Tensor:
    """`(n_windows, n_maps)`, in fp32 at least."""
    sums = rows.sum(1).to(torch.promote_types(rows.dtype, torch.float32))
    return sums.unflatten(1, (-1, n_maps)).mean(1) / rows.shape[1]


def _group_mean(values: Tensor) -> Tensor:
    groups = values.unflatten(1, (NORM_GROUPS, -1))
    return groups.mean(2, keepdim=True).expand_as(groups).flatten(1)


def _along(rows: Tensor, values: Tensor) -> Tensor:
    """Each window's value for each map, repeated along a row."""
    return values.to(rows.dtype).repeat(1, rows.shape[2] // values.shape[1])[:, None]
