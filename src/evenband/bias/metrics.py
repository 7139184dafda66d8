"""The three bias metrics (equations 6-10 of arXiv 2608.01898), their intervals and the verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from evenband.dsp.bands import Band
from evenband.results.audit import Figures, Recovery
from evenband.results.record import Interval

LOW, HIGH = Band(1, 15), Band(30, 45)
EVEN = 1.25  # a ratio of losses between this and its inverse is no bias to speak of
_N_RESAMPLES = 2000


def bias_metrics(losses: np.ndarray, centres: np.ndarray) -> dict[str, np.ndarray | None]:
    """B_low, I_freq and S_10 in percent, from `(..., n_bands)` losses at `centres` Hz.

    A metric is None if the bands that it needs are not among them.
    """
    q = np.log(losses)
    low, high = ((side.low <= centres) & (centres < side.high) for side in (LOW, HIGH))
    logs: dict[str, np.ndarray | None] = {"b_low": None, "i_freq": None, "s_10": None}
    if low.any() and high.any():
        logs["b_low"] = q[..., high].mean(-1) - q[..., low].mean(-1)
    if len(centres) > 1:
        offsets = centres - centres.mean()
        logs |= {"i_freq": q.std(-1), "s_10": 10 * q @ offsets / (offsets @ offsets)}
    return {name: None if log is None else 100 * np.expm1(log) for name, log in logs.items()}


def resampled_ratio(
    above: np.ndarray, below: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """`(n_resamples, n_bands)`: the ratio of the rows' sums, over groups drawn with replacement."""
    names, codes = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), 2, above.shape[1]))
    np.add.at(sums, codes, np.stack([above, below], 1))
    chances = np.full(len(names), 1 / len(names))
    counts = np.random.default_rng(seed).multinomial(len(names), chances, _N_RESAMPLES)
    return _ratio(counts @ sums[:, 0], counts @ sums[:, 1])


def interval(resampled: np.ndarray, groups: np.ndarray) -> Any:
    """95% limits along the first axis, as lists; None from a single group.

    Plain percentiles are too narrow for a few people, so they are widened as Student's t would be.
    """
    n_groups = len(np.unique(groups))
    if n_groups < 2:
        return None
    tail = ndtr(np.sqrt(n_groups / (n_groups - 1)) * stdtrit(n_groups - 1, 0.025))
    return np.quantile(resampled, [tail, 1 - tail], axis=0).T.tolist()


def summarise(
    errors: np.ndarray,
    baseline: np.ndarray,
    groups: np.ndarray,
    bands: Sequence[Band],
    floor: float,
    seed: int,
    withheld: str | None = None,
) -> Recovery:
    """One target's result, from the `(n_examples, n_bands)` squared errors on held-out groups.

    `baseline` holds those of predicting the training mean. `withheld` is a reason for no verdict.
    """
    centres = np.array([band.centre for band in bands])
    loss = _ratio(errors.sum(0), baseline.sum(0))
    resampled = resampled_ratio(errors, baseline, groups, seed)

    def figures(losses: np.ndarray) -> dict[str, np.ndarray | None]:
        recovered = 1 - losses.clip(0, 1)
        metrics = bias_metrics(losses.clip(floor, 1), centres)
        return {
            "loss": losses,
            "recovered": recovered,
            "recovered_mean": recovered.mean(-1),
            **(dict.fromkeys(metrics) if withheld else metrics),
        }

    point = Figures[float](**{k: x if x is None else x.tolist() for k, x in figures(loss).items()})
    limits = {k: x if x is None else interval(x, groups) for k, x in figures(resampled).items()}
    ci, mse = Figures[Interval](**limits), errors.mean(0).tolist()
    leaning, verdict = (
        (None, f"No verdict: {withheld}.") if withheld else _verdict(point, ci, bands)
    )
    return Recovery(**dict(point), ci=ci, mse=mse, leaning=leaning, verdict=verdict)


def _verdict(
    result: Figures[float], ci: Figures[Interval], bands: Sequence[Band]
) -> tuple[str | None, str]:
    recovered = dict(zip(bands, np.array(result.recovered), strict=True))
    if result.b_low is None or result.i_freq is None:
        return None, (
            f"Low and high frequencies cannot be compared, as only {bands[0].low:g}-"
            f"{bands[-1].high:g} Hz is in band: {result.recovered_mean:.0%} of the variance "
            "there is recovered."
        )

    def share(side: Band) -> float:
        return float(np.mean([recovered[b] for b in bands if side.low <= b.centre < side.high]))

    shares = (
        f"{share(LOW):.0%} of the variance is recovered below {LOW.high:g} Hz and "
        f"{share(HIGH):.0%} above {HIGH.low:g} Hz"
    )
    ratio, (least, most) = 1 + result.b_low / 100, ci.b_low or (-100, 100)
    if not 1 / EVEN <= ratio <= EVEN:
        side = "low" if ratio > 1 else "high"
        if least <= 0 <= most:
            return "unclear", f"May favour {side} frequencies, but the data leaves doubt: {shares}."
        return side, f"Favours {side} frequencies: {shares}."
    best, worst = (choose(bands, key=recovered.__getitem__) for choose in (max, min))
    # Losses near 1 have a ratio near 1, however unequal the little that is recovered.
    less, more = sorted([share(LOW), share(HIGH)])
    if 1 - recovered[best] > 1 / EVEN or 2 * less < more:
        return "little", f"Keeps too little for B_low to mean much: {shares}."
    if 1 + result.i_freq / 100 > EVEN:
        return "uneven", (
            f"Uneven, but towards neither end: {recovered[best]:.0%} of the variance is recovered "
            f"at {best.name} Hz and {recovered[worst]:.0%} at {worst.name} Hz."
        )
    if not 1 / EVEN <= 1 + least / 100 <= 1 + most / 100 <= EVEN:
        return "unclear", f"Neither clearly even nor clearly biased: {shares}."
    return "even", f"Even across the bands: {shares}."


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """1 where there was nothing to predict."""
    return np.divide(above, below, out=np.ones(above.shape), where=below > 0)
