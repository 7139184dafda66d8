"""The whole audit of one frozen encoder."""

from evenband.bias.examples import collect_examples
from evenband.bias.recovery import recoverability
from evenband.bias.sample import Sample, within
from evenband.bias.settings import BANDS, TARGETS, AuditSettings
from evenband.bias.similarity import similarity
from evenband.dsp.bands import Band
from evenband.dsp.resample import FLAT_SHARE
from evenband.errors import EvenbandError
from evenband.models.encoder import Encoder
from evenband.results.audit import Findings, Similarity
from evenband.results.record import Result
from evenband.training.runtime import Runtime


def audit_encoder(
    encoder: Encoder, sample: Sample, settings: AuditSettings, runtime: Runtime, seed: int
) -> Findings:
    bands = _bands_in_reach(encoder, sample)
    with runtime.seeded(seed):
        examples = collect_examples(encoder, sample, bands, settings, runtime)
        distances = similarity(encoder, sample, bands, settings, runtime, seed)
    found = Findings(
        **dict(recoverability(examples, sample, bands, settings, runtime, seed)),
        **dict(distances),
        out_of_band=[band.centre for band in BANDS if band not in bands],
    )

    def pad(result: Result, *keys: str) -> None:
        for key in keys:
            by_band = dict(zip(bands, getattr(result, key) or (), strict=False))
            setattr(result, key, [by_band.get(band) for band in BANDS])

    pad(found, *Similarity.model_fields)
    pad(found.example, "true", "decoded")
    for target in TARGETS:
        pad(found.of(target), "loss", "recovered", "mse")
        pad(found.of(target).ci, "loss", "recovered")
    return found


def _bands_in_reach(encoder: Encoder, sample: Sample) -> list[Band]:
    contract = encoder.contract
    low, high = contract.band or sample.passband
    reach = Band(low, min(high, FLAT_SHARE * contract.sfreq))
    if bands := within(reach, within(sample.passband)):
        return bands
    raise EvenbandError(
        f"The model takes {reach.name} Hz and the data holds {sample.passband.name} Hz, so they "
        "share none of the 5 Hz bands from 0 to 45 Hz. Check `band` and `sfreq`."
    )
