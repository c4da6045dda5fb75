"""Whether the odds of an ordinal model are proportional, in sentences."""

import pandas as pd

from oddsmith.analysis.inference.parallel import untested
from oddsmith.language import tr
from oddsmith.present.report.findings.wording import CLEAR, joined


def proportional_odds(tests: pd.DataFrame) -> list[str]:
    """`tests` is from parallel_tests. The more terms there are, the more proof each needs."""
    left_out, tests = untested(tests), tests[tests["p_value"].notna()]
    if tests.empty:
        return left_out
    doubtful = tests["label"][tests["p_value"] < CLEAR / len(tests)].tolist()
    if not doubtful:
        return [
            tr(
                "The data give no clear sign that an odds ratio differs from one cutpoint to another."
            ),
            *left_out,
        ]
    return [
        tr(
            "The odds ratio of {doubtful} differs from one cutpoint to another, so the figure "
            "here is only an average. See parallel_tests(), or fit the classes as unordered.",
            doubtful=joined(doubtful),
        ),
        *left_out,
    ]
