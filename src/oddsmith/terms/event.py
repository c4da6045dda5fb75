"""Which of two classes is the event, where the user did not say."""

import re
from collections.abc import Sequence

from oddsmith.terms.names import words_of

_YES = {"yes", "true", "네", "예"}
_NEGATIONS = {
    "no", "not", "non", "none", "never", "without", "didn", "doesn", "don", "false", "negative",
    "아니오", "아니요", "아님", "없음", "않음", "안함", "안", "무",
}  # fmt: skip
_NEGATING_PREFIXES = ("no", "not", "non", "미", "비", "무")
# These negate too, but the longer word is as often the one of interest: unpaid, 불합격.
_OPPOSITE_PREFIXES = ("un", "in", "im", "ir", "dis", "불", "부")
_CODES = ({"0", "1"}, {"-1", "1"})
_INITIALS = ({"n", "y"}, {"f", "t"})


def default_event(classes: Sequence[str], declared: Sequence[str]) -> tuple[int, bool]:
    """The event's place among the two sorted `classes`, and whether that is no more than a guess.

    `declared` is an order that came with the data, or is empty.
    """
    folded = [name.casefold() for name in classes]
    words = [words_of(name) for name in classes]
    joined = [re.sub(r"[\W_]", "", name) for name in folded]

    def negated_by(prefixes: Sequence[str]) -> list[bool]:
        return [any(joined[1 - i] == p + joined[i] for p in prefixes) for i in (0, 1)]

    for is_event in (
        [bool(own) and own[0] in _YES for own in words],
        negated_by(_NEGATING_PREFIXES),
        [_NEGATIONS.isdisjoint(own) for own in words],
        [name == "1" and set(folded) in _CODES for name in folded],
        [name in ("y", "t") and set(folded) in _INITIALS for name in folded],
        [name == declared[-1] for name in classes] if declared else [],
    ):
        if sum(is_event) == 1:
            return is_event.index(True), False
    for is_event in (negated_by(_OPPOSITE_PREFIXES), [name == "1" for name in folded]):
        if sum(is_event) == 1:
            return is_event.index(True), True
    return 1, True
