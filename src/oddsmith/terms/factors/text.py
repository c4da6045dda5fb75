"""Free text as tf-idf columns. scikit-learn does the tokenising."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from oddsmith.data.values import Labels
from oddsmith.errors import DataError, FormulaError
from oddsmith.runtime.arrays import Array
from oddsmith.terms.bases import whole_option
from oddsmith.terms.calls import Call
from oddsmith.terms.expressions import Frame
from oddsmith.terms.factors.base import Factor, Names
from oddsmith.terms.variables import FEW_MESSAGES

ANALYZERS = ("words", "chars")
MAX_NGRAM = 6
# Korean attaches particles to its words, and Chinese, Japanese and Thai have no spaces.
_UNSPACED = re.compile("[\uac00-\ud7a3\u3040-\u30ff\u4e00-\u9fff\u0e00-\u0e7f]")


def _counts(messages: Labels, analyzer: str, ngrams: int) -> tuple[Array, sp.csr_array]:
    """Every term, and its count in each distinct message. Folds share this, as it learns nothing."""
    if (analyzer, ngrams) not in messages.memo:
        from sklearn.feature_extraction.text import CountVectorizer

        how: dict[str, Any] = (
            {"token_pattern": r"\w+"} if analyzer == "words" else {"analyzer": "char_wb"}
        )
        counter = CountVectorizer(ngram_range=(1, ngrams), dtype=np.float64, **how)
        # One more message keeps the vocabulary from being empty. No row has it.
        counts = sp.csr_array(counter.fit_transform([*messages.levels, "_"]))
        messages.memo[analyzer, ngrams] = counter.get_feature_names_out(), counts
    return messages.memo[analyzer, ngrams]


@dataclass(frozen=True, eq=False)
class Text(Factor):
    analyzer: str
    ngrams: int
    vocabulary: tuple[str, ...]
    idf: Array

    @classmethod
    def takes(cls, call: Call, frame: Frame) -> bool:
        return call.transform == "text"

    @classmethod
    def learn(cls, call: Call, frame: Frame, weights: Array | None, y: Array) -> "Text":
        messages = frame.columns.get(call.expr.name)
        if call.expr.op != "column" or not isinstance(messages, Labels):
            raise FormulaError(f"{call.name} needs a column that the formula uses only as text.")
        sample = " ".join(
            messages.levels[c][:200] for c in messages.codes[:: len(messages) // 500 + 1]
        )
        unspaced = len(_UNSPACED.findall(sample)) > 0.1 * len(sample)
        analyzer = call.options.get("analyzer", "chars" if unspaced else "words")
        if analyzer not in ANALYZERS:
            raise FormulaError(f"In {call.name}, analyzer must be 'words' or 'chars'.")
        ngrams = whole_option(
            call, "ngrams", 1 if analyzer == "words" else 3 if unspaced else 4, 1, MAX_NGRAM
        )
        terms, counts = _counts(messages, analyzer, ngrams)
        totals = np.append(messages.totals(weights), 0)
        in_rows = np.bincount(counts.indices, totals.repeat(np.diff(counts.indptr)), len(terms))
        in_rows[terms == " "] = 0
        least = whole_option(call, "min_count", 2 if len(messages) >= FEW_MESSAGES else 1, 1, 10**9)
        kept = np.flatnonzero(in_rows >= least if least > 1 else in_rows > 0)
        if len(kept) == 0:
            raise DataError(f"{call.name}: no word occurs in {least} or more of the rows.")
        most = whole_option(call, "max_terms", 100_000, 1, 1_000_000)
        kept = np.sort(kept[np.argsort(-in_rows[kept], kind="stable")[:most]])
        idf = np.log((1 + totals.sum()) / (1 + in_rows[kept])) + 1
        return cls(call.name, call.inner, call.expr, analyzer, ngrams, tuple(terms[kept]), idf)

    @property
    def words(self) -> tuple[str, ...]:
        return self.vocabulary

    def width(self, reduced: bool) -> int:
        return len(self.vocabulary)

    def is_sound(self, kinds: dict[str, str]) -> bool:
        reads_text = self.expr.op == "column" and kinds[self.expr.name] == "text"
        return (
            reads_text and 1 <= self.ngrams <= MAX_NGRAM and self.idf.shape == (self.width(False),)
        )

    def names(self, reduced: bool) -> Names:
        return [(f"{self.name}[{term}]", f"{self.label}: “{term}”") for term in self.vocabulary]

    def columns(self, frame: Frame, reduced: bool) -> sp.csr_array:
        """(n, terms): counts times idf, each row scaled to unit length."""
        messages = frame.columns[self.expr.name]
        assert isinstance(messages, Labels)
        terms, counts = _counts(messages, self.analyzer, self.ngrams)
        known = np.array(self.vocabulary, dtype=object)
        places = np.minimum(np.searchsorted(terms, known), len(terms) - 1)
        found = np.flatnonzero(terms[places] == known)
        weigh = sp.csr_array((self.idf[found], (places[found], found)), (len(terms), len(known)))
        matrix = counts[messages.codes] @ weigh
        matrix.sort_indices()
        matrix.data /= np.sqrt(matrix.multiply(matrix).sum(axis=1)).repeat(np.diff(matrix.indptr))
        return matrix
