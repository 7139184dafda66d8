"""One spelling for each electrode, whatever the amplifier called it."""

import re
from collections import Counter
from collections.abc import Sequence

EARS = frozenset({"A1", "A2", "M1", "M2"})
OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}


def _ten_five_sites() -> list[str]:
    """The 10-05 system. Spelling it out here lets names be read without importing MNE."""
    rows = [
        "AFp",
        "AF",
        "AFF",
        "F",
        "FFC",
        "FC",
        "FCC",
        "C",
        "CCP",
        "CP",
        "CPP",
        "P",
        "PPO",
        "PO",
        "POO",
    ]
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
    parsed = [electrodes_in(name) for name in names]
    if _is_counted_in_banks(names):
        return [
            bare_name(name).upper() + (_CAP_MARK if sites else "")
            if _LETTERED.fullmatch(bare_name(name))
            else _spell(name, sites)
            for name, sites in zip(names, parsed, strict=True)
        ]
    references = EARS | _shared_reference(parsed)
    uses = Counter(sites[0] for sites in set(parsed) if sites and set(sites[1:]) <= references)
    spelled = []
    for name, sites in zip(names, parsed, strict=True):
        referenced = len(sites) == 2 and sites[1] in references and not set(sites) <= EARS
        spelled.append(_spell(name, sites[:1] if referenced and uses[sites[0]] == 1 else sites))
    return spelled


def bare_name(name: str) -> str:
    """`name` without its padding, signal type, unit and generic reference: `EEG T1-REF` is `T1`."""
    name = _UNIT.sub("", name.strip(" .\0\t").removesuffix(_CAP_MARK))
    return _REFERENCE.sub("", _PREFIX.sub("", name)).strip(" .")


def electrodes_in(name: str) -> tuple[str, ...]:
    """The site that `name` stands for, the two of a pair, or none."""
    if name.endswith(_CAP_MARK):
        return ()
    parts = re.split(r"[-–:/_]", bare_name(_COPY_NUMBER.sub("", name)))
    keys = [part.strip(" .").upper() for part in parts]
    if len(keys) <= 2 and all(key in SITES for key in keys):
        return tuple(SITES[key] for key in keys)
    return ()


def _spell(name: str, sites: tuple[str, ...]) -> str:
    if sites:
        return "-".join(sites)
    return _REFERENCE.sub("", _UNIT.sub("", " ".join(name.split()))).strip(" .\0")


def _shared_reference(parsed: list[tuple[str, ...]]) -> set[str]:
    scalp = {sites for sites in parsed if not set(sites) <= EARS}
    seconds = Counter(sites[1] for sites in scalp if len(sites) == 2)
    return {site for site, count in seconds.items() if count >= 2 and count > 0.75 * len(scalp)}


def _is_counted_in_banks(names: Sequence[str]) -> bool:
    """Whether names that only a bank has (`A7`, `B1`) outnumber those only 10-05 has (`Cz`)."""
    bare = [bare_name(name).upper() for name in names]
    only_banks = sum(bool(_LETTERED.fullmatch(name)) and name not in SITES for name in bare)
    only_sites = sum(not _LETTERED.fullmatch(name) and name in SITES for name in bare)
    return only_banks >= 3 and only_banks > 2 * only_sites
