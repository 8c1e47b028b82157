"""Candidate terms for a diagnosis, by character n-gram TF-IDF."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import safe_sparse_dot

from promptcblue.sources.example import Example

_BLOCK = 32
# These two bound the work per diagnosis, which would otherwise grow with the training set.
_NEIGHBOURS = 100
_TEXTS_PER_NGRAM = 1000


class Retriever:
    """Scores a term by its own similarity to the text, plus that of the nearest training text that has the term."""

    def __init__(self, listed: list[str], training: list[Example]) -> None:
        answers: dict[str, set[str]] = {}
        for example in training:
            answers.setdefault(example.text, set()).update(item["entity"] for item in example.answer)
        self._terms = sorted({*listed}.union(*answers.values()))
        index_of = {term: index for index, term in enumerate(self._terms)}
        self._text_index = {text: index for index, text in enumerate(answers)}
        self._terms_of = [np.array([index_of[term] for term in terms], dtype=int) for terms in answers.values()]
        self._term_counts = np.array([len(terms) for terms in self._terms_of], dtype=int)
        # A term that is known from one training text alone would give that text's answer away.
        self._is_private = (
            np.bincount(np.concatenate([self._term_counts[:0], *self._terms_of]), minlength=len(index_of)) == 1
        )
        self._is_private[[index_of[term] for term in listed]] = False
        self._vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), dtype=np.float32, sublinear_tf=True)
        known = self._vectorizer.fit_transform([*self._terms, *answers])
        self._terms_by_ngram = known[: len(self._terms)].T.tocsr()
        self._texts_by_ngram = _strongest_only(known[len(self._terms) :].T.tocsr())

    def retrieve(self, texts: list[str], count: int, is_training: bool) -> Iterator[tuple[str, ...]]:
        """The best terms for each text, in alphabetical order. A training text learns nothing from its own pair."""
        queries = self._vectorizer.transform(texts)
        for start in range(0, len(texts), _BLOCK):
            to_terms, to_texts = (
                safe_sparse_dot(queries[start : start + _BLOCK], known, dense_output=True)
                for known in (self._terms_by_ngram, self._texts_by_ngram)
            )
            for text, scores, likeness in zip(texts[start : start + _BLOCK], to_terms, to_texts, strict=True):
                if is_training:
                    own = self._terms_of[self._text_index[text]]
                    likeness[self._text_index[text]], scores[own[self._is_private[own]]] = 0, -np.inf
                self._add_nearest(scores, likeness)
                yield tuple(self._terms[index] for index in sorted(_best(scores, count)))

    def _add_nearest(self, scores: np.ndarray, likeness: np.ndarray) -> None:
        if len(likeness):
            neighbours = _best(likeness, _NEIGHBOURS)[::-1]  # The nearest comes last, and so wins the assignment.
            terms = np.concatenate([self._terms_of[text] for text in neighbours])
            scores[terms] += np.repeat(likeness[neighbours], self._term_counts[neighbours])


def _strongest_only(by_ngram: Any) -> Any:
    """For a common n-gram, keep only the texts in which it weighs most."""
    for row in np.flatnonzero(np.diff(by_ngram.indptr) > _TEXTS_PER_NGRAM):
        weights = by_ngram.data[by_ngram.indptr[row] : by_ngram.indptr[row + 1]]
        weights[np.argsort(-weights, kind="stable")[_TEXTS_PER_NGRAM:]] = 0
    by_ngram.eliminate_zeros()
    return by_ngram


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of the highest scores, best first. Ties go by index, so that every machine picks the same."""
    # The count-th highest maximum of some disjoint chunks bounds the cut from below, and leaves few scores to sort.
    chunks = min(len(scores), 16 * count)
    maxima = np.sort(scores[: len(scores) // chunks * chunks].reshape(-1, chunks).max(axis=0))
    above = np.flatnonzero(scores >= max(maxima[-min(count, chunks)], 0))
    return above[np.argsort(-scores[above], kind="stable")[:count]]
