"""Whether an outcome's classes look like steps of a scale. That is only ever a hint, in a note."""

from oddsmith.terms.names import words_of
from oddsmith.terms.outcome import Outcome

MOST_STEPS = 11  # a rating from 0 to 10; more numbers are likelier to be codes
_WORDS = frozenset(
    """
    low lower lowest medium mid middle moderate high higher highest very somewhat slightly strongly
    none some marked mild severe poor fair good excellent bad average small large agree disagree
    neutral neither satisfied dissatisfied likely unlikely never rarely sometimes often always
    상 중 하 매우 약간 다소 전혀 보통 만족 불만 불만족 낮음 중간 높음 좋음 나쁨 경증 중등도 중증
    그렇다 아니다 보통이다
    """.split()  # noqa: SIM905
)


def seems_ordered(outcome: Outcome) -> bool:
    if len(outcome.classes) > MOST_STEPS:
        return False
    on_a_scale = sum(not _WORDS.isdisjoint(words_of(name)) for name in outcome.classes)
    return outcome.kind == "number" or on_a_scale >= max(3, len(outcome.classes) - 1)
