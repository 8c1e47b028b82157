"""Candidate terms for a diagnosis, by character n-gram TF-IDF."""

from collections.abc import Iterator

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import safe_sparse_dot

from promptcblue.sources.example import Example

_BLOCK = 128


class Retriever:
    """Scores a term by its own similarity to the text, plus that of the nearest training text that has the term."""

    def __init__(self, listed: list[str], training: list[Example]) -> None:
        texts = {text: index for index, text in enumerate(dict.fromkeys(example.text for example in training))}
        texts_of: dict[str, set[int]] = {}
        for example in training:
            for item in example.answer:
                texts_of.setdefault(item["entity"], set()).add(texts[example.text])
        self._text_index = texts
        self.terms = list(dict.fromkeys([*texts_of, *listed]))  # The terms of training come first.
        self._pair_texts = np.array([text for of in texts_of.values() for text in sorted(of)], dtype=int)
        self._pair_starts = np.cumsum([0, *map(len, texts_of.values())])[:-1]
        # A term that is known from one training text alone would give that text's answer away.
        self._private: dict[int, list[int]] = {}
        unlisted = texts_of.keys() - set(listed)
        for index, (term, of) in enumerate(texts_of.items()):
            if len(of) == 1 and term in unlisted:
                self._private.setdefault(min(of), []).append(index)
        self._vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), dtype=np.float32)
        self._known = self._vectorizer.fit_transform([*self.terms, *texts]).T.tocsr()

    def retrieve(self, texts: list[str], count: int, is_training: bool) -> Iterator[tuple[str, ...]]:
        """The best terms for each text, in alphabetical order. A training text learns nothing from its own pair."""
        queries, count = self._vectorizer.transform(texts), min(count, len(self.terms))
        for start in range(0, len(texts), _BLOCK):
            similarity = safe_sparse_dot(queries[start : start + _BLOCK], self._known, dense_output=True)
            scores, to_texts = similarity[:, : len(self.terms)], similarity[:, len(self.terms) :]
            for row, text in enumerate(texts[start : start + _BLOCK] if is_training else ()):
                to_texts[row, self._text_index[text]] = 0
                scores[row, self._private.get(self._text_index[text], [])] = -np.inf
            if len(self._pair_starts):
                nearest = np.maximum.reduceat(to_texts[:, self._pair_texts], self._pair_starts, axis=1)
                scores[:, : nearest.shape[1]] += nearest
            yield from (tuple(sorted(self.terms[index] for index in _best(row, count))) for row in scores)


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of the highest scores. Ties go by index, so that every machine picks the same."""
    # The lowest of `count` chunk maxima bounds the cut from below, and leaves few scores to sort.
    floor = scores[: len(scores) // count * count].reshape(-1, count).max(axis=0).min()
    above = np.flatnonzero((scores >= floor) & (scores > -np.inf))
    return above[np.argsort(-scores[above], kind="stable")[:count]]
