"""One spelling for each electrode, whatever the amplifier called it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

EARS = frozenset({"A1", "A2", "M1", "M2"})
OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
OFF_GRID = {
    name.upper(): name for name in ("T1", "T2", "SP1", "SP2", "CB1", "CB2", "Nz", "O9", "O10")
}
"""Electrodes in clinical use that the 10-05 system does not place."""


def _ten_five_sites() -> list[str]:
    """The 10-05 system. Spelling it out here lets names be read without importing MNE."""
    rows = "AFp AF AFF F FFC FC FCC C CCP CP CPP P PPO PO POO".split()  # noqa: SIM905
    sites = []
    for row in rows:
        sites.append(f"{row}z")
        for number in range(1, 11):
            letters = row.replace("C", "T") if number >= 7 else row
            sites += [f"{letters}{number}", f"{letters}{number}h"]
    for row in ("Fp", "O", "OI", "I"):
        sites += [row + place for place in ("1", "1h", "z", "2h", "2")]
    return sites


SITES = {site.upper(): site for site in (*_ten_five_sites(), *sorted(EARS))} | OLD_NAMES

_PREFIX = re.compile(r"^(?:EEG|RAW|POL)(?:[\s._:-]+|(?=[A-Z]))", re.I)
_UNIT = re.compile(r"\s*[(\[]\s*(?:[uµμmn]|\\xb5|micro|milli)?v(?:olts?)?\s*[)\]]$", re.I)
_REFERENCE = re.compile(
    r"\s*[-_:/ ]\s*(?:REF\d?|LE|RE|LM|AVG?|AVE|AVR|C?AR|CMS|GND|G2|ORG|[AM]1\+?[AM]?2)$", re.I
)
_COPY_NUMBER = re.compile(r"-\d$")  # MNE tells duplicates apart as `T8-P8-0`, `T8-P8-1`
_LETTERED = re.compile(r"[A-I]\d{1,2}", re.I)
_CAP_MARK = " (cap)"


def canonical_names(names: Sequence[str]) -> list[str]:
    """Spell a whole cap's channels as 10-05 sites (`Fp1`) and bipolar pairs (`Fp1-F7`).

    The cap matters twice. An electrode that nearly every channel is measured against is the
    reference, and is left out of the names. And where electrodes are counted in banks (A1...D32),
    `C3` is the third of bank C, and becomes `C3 (cap)`. Other names are kept as they are.
    """
    names = _without_shared_suffix(names)
    parsed = [electrodes_in(name) for name in names]
    if is_counted_in_banks(names):
        return [
            bare_name(name).upper() + (_CAP_MARK if bare_name(name).upper() in SITES else "")
            if _LETTERED.fullmatch(bare_name(name))
            else _spell(name, sites)
            for name, sites in zip(names, parsed, strict=True)
        ]
    references = _references(parsed)
    uses = Counter(sites[0] for sites in set(parsed) if sites and set(sites[1:]) <= references)
    spelled = []
    for name, sites in zip(names, parsed, strict=True):
        referenced = len(sites) == 2 and sites[1] in references and not set(sites) <= EARS
        spelled.append(_spell(name, sites[:1] if referenced and uses[sites[0]] == 1 else sites))
    return spelled


@lru_cache(maxsize=4096)
def bare_name(name: str) -> str:
    """`name` without its padding, signal type, unit and generic reference: `EEG T1-REF` is `T1`."""
    name = _UNIT.sub("", name.strip(" .\0\t").removesuffix(_CAP_MARK))
    return _REFERENCE.sub("", _PREFIX.sub("", name)).strip(" .")


@lru_cache(maxsize=4096)
def electrodes_in(name: str) -> tuple[str, ...]:
    """The site that `name` stands for, the two of a pair (`C3-M2`, `C3M2`), or none."""
    if name.endswith(_CAP_MARK):
        return ()
    bare = bare_name(_COPY_NUMBER.sub("", name)).upper()
    parts = re.split(r"[\s.]*[-–:/_\s][\s.]*", bare)
    for keys in (parts, *([bare[:at], bare[at:]] for at in range(2, len(bare) - 1))):
        if len(keys) <= 2 and all(key in SITES for key in keys):
            return tuple(SITES[key] for key in keys)
    return ()


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """The same for all spellings of a name."""
    return "-".join(electrodes_in(name)).casefold() or bare_name(name).casefold()


@lru_cache(maxsize=4096)
def number_key(name: str) -> str:
    """`name_key`, under which `EEG 001`, `E1`, `Ch1` and `1` are one name, and `A01` is `A1`."""
    key = re.sub(r"^(?:eeg|e|ch|chan|channel)?[ ._-]*0*(?=\d+$)", "", name_key(name))
    return re.sub(r"^([a-i])0(?=\d$)", r"\1", key)


def _spell(name: str, sites: tuple[str, ...]) -> str:
    if sites:
        return "-".join(sites)
    own = _REFERENCE.sub("", _UNIT.sub("", " ".join(name.split()))).strip(" .\0")
    return OFF_GRID.get(bare_name(name).upper(), own)


def _without_shared_suffix(names: Sequence[str]) -> list[str]:
    """Take off a reference that is no site, such as the `CS2` of `Fp1-CS2`, `Fp2-CS2`, ..."""
    halves = [bare_name(name).partition("-") for name in names]
    suffixes = [suffix for site, _, suffix in halves if site.strip().upper() in SITES]
    shared = {s for s in _nearly_all(suffixes, len(suffixes)) if s and not electrodes_in(s)}
    return [
        site if suffix in shared else name
        for name, (site, _, suffix) in zip(names, halves, strict=True)
    ]


def _references(parsed: list[tuple[str, ...]]) -> set[str]:
    """The ears are references, unless they only end the chains of a bipolar montage."""
    scalp = {sites for sites in parsed if not set(sites) <= EARS}
    seconds = [sites[1] for sites in scalp if len(sites) == 2]
    against_ears = sum(site in EARS for site in seconds) >= len(seconds) / 2
    return _nearly_all(seconds, len(scalp)) | (EARS if against_ears else set())


def _nearly_all(values: list[str], total: int) -> set[str]:
    return {value for value, count in Counter(values).items() if count > max(1, 0.75 * total)}


def is_counted_in_banks(names: Sequence[str]) -> bool:
    """Whether names that only a bank has (`A7`, `B1`) outnumber those only 10-05 has (`Cz`).

    `E7` is no sign, since geodesic nets mix such numbers with true sites.
    """
    bare = [bare_name(name).upper() for name in names]
    lettered = [name for name in bare if _LETTERED.fullmatch(name)]
    only_banks = sum(name not in SITES and not name.startswith("E") for name in lettered)
    only_sites = sum(name in SITES and name not in lettered for name in bare)
    return only_banks >= 3 and only_banks > 2 * only_sites
