"""Lists and counts, as messages and reports word them."""

from collections.abc import Iterable, Mapping


def listed(names: Iterable[object], most: int = 8) -> str:
    """`a, b, c and 4 more`, for messages."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(names: Iterable[object], word: str = "and") -> str:
    """`a, b and c`, for prose."""
    texts = [str(name) for name in names]
    return f" {word} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def tallied(counts: Mapping[str, int], most: int = 30) -> str:
    """As in `rest (1,200), task (980)`."""
    return listed((f"{name} ({count:,})" for name, count in counts.items()), most)
