"""The encoder of FAME's controlled study: a perceptron that sees one channel at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from evenband.data.batches import SubBatch
from evenband.data.windows import Montage
from evenband.models.encoder import TokenLayout
from evenband.models.kernels import Linear
from evenband.models.masked import MaskedEncoder, MaskedSettings
from evenband.models.spectra import n_samples


class MlpEncoder(MaskedEncoder):
    """One token for each channel's whole window. Patches exist only to be masked."""

    kind = "mlp"
    settings_type = MaskedSettings

    def __init__(self, settings: MaskedSettings) -> None:
        super().__init__(settings)
        self.n_times = n_samples(settings.window)
        self.layout = TokenLayout(per_channel=True, patch=self.n_times)
        self.mask_patch = nn.Parameter(torch.zeros(self.patch))
        widths = [self.n_times] + [settings.width] * (settings.layers - 1)
        layers = [Linear(width, settings.width) for width in widths]
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight)  # torch's default fades within six layers
        self.layers = nn.ModuleList(layers)

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        return self._transform(self.patches(signal, self.n_times), self.layer)

    def encode_masked(self, batch: Sequence[SubBatch[Tensor]], masks: Sequence[Tensor]) -> Tensor:
        rows = [
            torch.where(mask[..., None], self.mask_patch, self.patches(group.signal, self.patch))
            for group, mask in zip(batch, masks, strict=True)
        ]
        return self._transform(torch.cat([row.view(-1, self.n_times) for row in rows]), self.depth)

    def _transform(self, hidden: Tensor, n_layers: int) -> Tensor:
        for layer in range(n_layers):
            hidden = F.gelu(self.layers[layer](hidden))
        return hidden
