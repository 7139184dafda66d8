"""Each channel's spectrum and shape in a few numbers, as sleep scorers' programs take them."""

import torch
from torch import Tensor

from evenband.data.windows import Montage
from evenband.dsp.bands import bands_of
from evenband.models.encoder import Encoder, TokenLayout
from evenband.models.flattened import TOP_HERTZ
from evenband.models.spectra import POWER_FLOOR, band_mean, n_samples, periodogram

_BANDS = bands_of((1, 2, 4, 6, 8, 10, 12, 14, 16, 22, 30, TOP_HERTZ))
N_DESCRIPTORS = 2 * len(_BANDS) + 7 + len(bands_of("canonical"))


class Descriptors(Encoder):
    kind = "descriptors"
    layout = TokenLayout(per_channel=True)
    needs_cpu = True

    def encode(self, signal: Tensor, montage: Montage) -> Tensor:
        second = n_samples(1)
        length = min(second, signal.shape[-1])
        frames = signal.unfold(-1, length, length // 2)
        by_frame = (
            periodogram(frames - frames.mean(-1, keepdim=True), second, TOP_HERTZ) + POWER_FLOOR
        )
        power = by_frame.mean(2)
        total = power[..., 1:].sum(-1, keepdim=True)
        levels, shares = band_mean(power, _BANDS, second).log(), power[..., 1:] / total
        hertz = torch.arange(1, TOP_HERTZ, device=signal.device).float()
        octaves = hertz.log() - hertz.log().mean()
        # Hjorth's mobility and complexity are moments of the spectrum.
        mobility, fourth = (shares @ hertz**2).sqrt(), (shares @ hertz**4).sqrt()
        standard = signal - signal.mean(-1, keepdim=True)
        standard = standard / (_spread(standard) + POWER_FLOOR)[..., None]
        squares = standard.square()
        others = [
            total[..., 0].log(),
            -(shares * shares.log()).sum(-1),
            shares.log() @ octaves / (octaves @ octaves),
            mobility.log(),
            (fourth / mobility**2).log(),
            (squares * standard).mean(-1),
            (squares.square().mean(-1) + POWER_FLOOR).log(),
        ]
        # Spindles and other bursts make a band's level vary within the window.
        bursts = _spread(band_mean(by_frame, bands_of("canonical"), second).log().mT)
        return torch.cat([levels, levels - total.log(), torch.stack(others, -1), bursts], -1)[
            :, :, None
        ]

    def up_to(self, grid: Tensor, hertz: float) -> Tensor | None:
        return grid if hertz >= TOP_HERTZ else None


def _spread(values: Tensor) -> Tensor:
    return (values - values.mean(-1, keepdim=True)).square().mean(-1).sqrt()
