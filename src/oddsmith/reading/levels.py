"""Which spellings in a file are one level, and which mean a missing value."""

import re
from collections import Counter, defaultdict

from oddsmith.errors import DataError, listing
from oddsmith.reading.numbers import tidy
from oddsmith.reading.settings import Context

# No one names a level like these.
_NEVER_LEVELS = {
    "#N/A",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NULL!",
    "NULL",
    "\\N",
    "<NA>",
    "NaN",
    "nan",
    ".",
}
_PERHAPS_MISSING = {"NA", "N/A", "n/a", "?"}
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "t", "f", "예", "아니오", "아니요"}


def spelled(text: str) -> str:
    """Tidied, and out of the ="007" that keeps Excel from eating zeros."""
    text = tidy(text)
    return text[2:-1] if re.fullmatch(r'="[^"]*"', text) else text


def _may_be_a_code(spellings: list[str]) -> bool:
    """Genotypes such as AA, Aa and aa, where case is the meaning."""
    key = spellings[0].casefold()
    wordlike = key.isalpha() and all(s in (s.lower(), s.upper(), s.title()) for s in spellings)
    return (
        len(key) <= 2
        or (len(key) <= 4 and not wordlike)
        or bool(re.fullmatch(r"(?:(\w)\1\W?)+", key))
    )


def level_names(
    column: str, texts: list[str], counts: list[int], context: Context, *, role: str
) -> tuple[list[str | None], list[str]]:
    """Each text's level, or None; and the levels in order.

    `role` is "predictor", "outcome", or "new" for data that is matched to known levels instead.
    """
    settings, names = context.settings, [spelled(text) for text in texts]
    gone = {"", *(settings.na or ())} | (_NEVER_LEVELS if settings.na is None else set())
    others = set(names) - gone - _PERHAPS_MISSING
    answers = {name.casefold() for name in others} <= _ANSWERS
    doubtful = (
        sorted(_PERHAPS_MISSING.intersection(names))
        if settings.na is None and role != "new"
        else []
    )
    # Among codes such as EU and APAC, NA is a place.
    codes = all(name.isupper() and len(name) <= 5 for name in others)
    if doubtful and (answers or (role == "outcome" and not codes)):
        gone |= set(doubtful)
        context.note(
            f"In {column!r}, {listing(doubtful)} was read as missing. To keep it, give --na ''."
        )
    elif doubtful:
        context.note(
            f"In {column!r}, {listing(doubtful)} is a level. "
            f"If it means missing, give --na {doubtful[0]}."
        )

    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in zip(names, counts, strict=True):
        if name not in gone:
            groups[name if role == "new" or settings.case == "keep" else name.casefold()][name] += (
                count
            )
    level: dict[str, str] = {}
    merged = [sorted(group) for group in groups.values() if len(group) > 1]
    for spellings in merged:
        if (
            settings.case is None
            and not answers
            and spellings[0].casefold() != "no"
            and _may_be_a_code(spellings)
        ):
            raise DataError(
                f"In column {column!r}, {listing(spellings)} differ only in case. Give --case keep "
                "if they are different levels, as genotypes are, or --case merge if they are one."
            )
    for group in groups.values():
        level |= dict.fromkeys(group, max(sorted(group, reverse=True), key=group.__getitem__))
    if merged:
        context.note(
            f"In {column!r}, spellings that differ only in case are one level: {listing(merged[0])}."
        )
    return [level.get(name) for name in names], sorted(
        set(level.values()), key=str.casefold if merged else str
    )
