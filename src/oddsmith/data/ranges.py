"""Levels such as 5-9, 10-14 and 65+, which the alphabet would put out of order."""

import math
import re
from collections.abc import Sequence

MOST_RANGES = 200  # more levels than this are codes

_NUMBER = r"[$€£₩]?(-?(?:inf|\d+(?:,\d{3})*(?:\.\d+)?)) ?(k\b|천만|백만|[천만억])?"
_UNIT = r"[^\d]*?"
_MULTIPLES = {"k": 1e3, "천": 1e3, "만": 1e4, "백만": 1e6, "천만": 1e7, "억": 1e8}
# Each form, and where it stands among the levels that start with the same number.
_BELOW, _AT, _FROM, _ABOVE = range(4)
_FORMS = [
    (re.compile(form, re.I), place)
    for form, place in (
        (rf"[(\[]{_NUMBER}, ?{_NUMBER}[)\]]", _FROM),
        (rf"(?:ages? )?{_NUMBER}{_UNIT}(?:[-–—~～]|to|이상) ?<? ?{_NUMBER}{_UNIT}", _FROM),
        (rf"(?:<=?|≤|~|under|below|up to|(?:less|fewer|younger) than) ?{_NUMBER}{_UNIT}", _BELOW),
        (rf"{_NUMBER}{_UNIT}(?:미만|이하|(?:or|and) (?:less|fewer|under|below|younger))", _BELOW),
        (rf"(?:>=?|≥|over|above|at least|(?:more|older) than) ?{_NUMBER}{_UNIT}", _ABOVE),
        (
            rf"{_NUMBER}{_UNIT}(?:[+~]|이상|초과|(?:or|and) (?:more|over|above|older)){_UNIT}",
            _ABOVE,
        ),
        (rf"{_NUMBER}{_UNIT}", _AT),
    )
]
_LONGEST = 60  # characters


def _start(level: str) -> tuple[float, int] | None:
    """A range's first number, and its place among those that share it."""
    for form, place in _FORMS if len(level) <= _LONGEST else ():
        if found := form.fullmatch(level.strip()):
            # In 100~200만 the multiple is written once, for both ends.
            multiple = next(filter(None, found.groups()[1::2]), "").lower()
            return float(found[1].replace(",", "")) * _MULTIPLES.get(multiple, 1), place
    return None


def ranges_in_order(levels: Sequence[str]) -> list[str]:
    """Sort ranges by their numbers, with words such as "unknown" last. Leave other levels alone."""
    if len(levels) > MOST_RANGES:
        return list(levels)
    starts = {}
    for level in filter(re.compile(r"\d").search, levels):
        if (start := _start(level)) is None:
            return list(levels)
        starts[level] = start
    if len(starts) < 2 or all(place == _AT for _, place in starts.values()):
        return list(levels)
    return sorted(levels, key=lambda level: starts.get(level, (math.inf, _ABOVE)))
