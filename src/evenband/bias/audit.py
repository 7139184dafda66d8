"""The whole audit of one frozen encoder."""

from typing import Any

from evenband.bias.examples import collect_examples
from evenband.bias.recovery import recoverability
from evenband.bias.sample import Sample, within
from evenband.bias.settings import BANDS, TARGETS, AuditSettings
from evenband.bias.similarity import similarity
from evenband.dsp.bands import Band
from evenband.errors import EvenbandError
from evenband.models.encoder import Encoder
from evenband.training.runtime import Runtime

_USABLE_SHARE_OF_RATE = 0.45


def audit_encoder(
    encoder: Encoder, sample: Sample, settings: AuditSettings, runtime: Runtime, seed: int
) -> dict[str, Any]:
    """Whatever is given by band is a list over all of `BANDS`, with None where out of band."""
    bands = _bands_in_reach(encoder, sample)
    with runtime.seeded(seed):
        examples = collect_examples(encoder, sample, bands, settings, runtime)
        distances = similarity(encoder, sample, bands, settings, runtime, seed)
    result = recoverability(examples, sample, bands, settings, runtime, seed) | distances

    def pad(table: dict[str, Any], *keys: str) -> None:
        for key in keys:
            by_band = dict(zip(bands, table[key] or (), strict=False))
            table[key] = [by_band.get(band) for band in BANDS]

    pad(result, *distances)
    pad(result["example"], "true", "decoded")
    for target in TARGETS:
        pad(result[target], "loss", "recovered", "mse")
        pad(result[target]["ci"], "loss", "recovered")
    return result | {"out_of_band": [band.centre for band in BANDS if band not in bands]}


def _bands_in_reach(encoder: Encoder, sample: Sample) -> list[Band]:
    contract = encoder.contract
    low, high = contract.band or sample.passband
    reach = Band(low, min(high, _USABLE_SHARE_OF_RATE * contract.sfreq))
    if bands := within(reach, within(sample.passband)):
        return bands
    raise EvenbandError(
        f"The model takes {reach.name} Hz and the data holds {sample.passband.name} Hz, so they "
        "share none of the 5 Hz bands from 0 to 45 Hz. Check `band` and `sfreq`."
    )
