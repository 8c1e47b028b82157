"""F1 over sets of items, and over labels."""

from collections import Counter
from collections.abc import Hashable, Sequence

LabelPairs = Sequence[tuple[str, str | None]]


def micro_f1(pairs: Sequence[tuple[frozenset[Hashable], frozenset[Hashable] | None]]) -> dict[str, float]:
    """Exact matches between each row's sets, summed over the rows."""
    return _f1(
        hits=sum(len(gold & predicted) for gold, predicted in pairs if predicted),
        predicted=sum(len(predicted) for _, predicted in pairs if predicted),
        gold=sum(len(gold) for gold, _ in pairs),
    )


def macro_f1(pairs: LabelPairs) -> dict[str, float]:
    """The plain mean over every label in the gold or the predictions."""
    return _mean_over_labels(pairs, weighted=False)


def weighted_f1(pairs: LabelPairs) -> dict[str, float]:
    """The mean over labels, weighted by their frequency in the gold. The official scorer calls this micro F1."""
    return _mean_over_labels(pairs, weighted=True)


def _mean_over_labels(pairs: LabelPairs, weighted: bool) -> dict[str, float]:
    gold = Counter(label for label, _ in pairs)
    predicted = Counter(label for _, label in pairs if label is not None)
    hits = Counter(label for label, guess in pairs if label == guess)
    weights = gold if weighted else Counter(sorted({*gold, *predicted}))
    by_label = {label: _f1(hits[label], predicted[label], gold[label]) for label in weights}
    means = {
        name: sum(by_label[label][name] * weight for label, weight in weights.items()) / weights.total()
        for name in ("score", "precision", "recall")
    }
    return means | {"accuracy": hits.total() / len(pairs)}


def _f1(hits: int, predicted: int, gold: int) -> dict[str, float]:
    if not hits:
        return {"score": 0.0, "precision": 0.0, "recall": 0.0}
    return {"score": 2 * hits / (predicted + gold), "precision": hits / predicted, "recall": hits / gold}
