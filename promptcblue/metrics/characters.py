"""Exact match and F1 over characters, against the nearest of several references."""

import unicodedata
from collections import Counter

from promptcblue.metrics.metric import Metric, Tally, share


def _characters(text: str) -> str:
    """Lower case, without punctuation and white space, as extractive question answering is usually scored."""
    return "".join(char for char in text.lower() if not char.isspace() and unicodedata.category(char)[0] not in "PC")


def _tally_characters(references: tuple[str, ...], predicted: tuple[str, ...] | None) -> Tally:
    if predicted is None:
        return {"rows": 1, "score": 0, "exact_match": 0}
    given, wanted = _characters(predicted[0]), list(map(_characters, references))
    best = max(share(2 * (Counter(given) & Counter(each)).total(), len(given) + len(each)) for each in wanted)
    return {"rows": 1, "score": max(best, given in wanted), "exact_match": given in wanted}


character_f1 = Metric(
    _tally_characters, lambda sums: {name: share(sums[name], sums["rows"]) for name in ("score", "exact_match")}
)
