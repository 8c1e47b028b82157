"""ROUGE as rouge-chinese computes it, averaged over every section of every gold answer."""

from collections.abc import Hashable, Iterator, Sequence
from statistics import fmean

from rapidfuzz.distance import LCSseq
from rouge_chinese import Rouge

from promptcblue.metrics.metric import Metric, Tally, share
from promptcblue.metrics.tokens import tokenize

SectionPairs = Sequence[tuple[dict[str, str], dict[str, str] | None]]

_EMPTY = ["无", "。"]  # The official stand-in for an empty text or a missing section.


def _tally_sections(gold: dict[str, str], predicted: dict[str, str] | None) -> Tally:
    """rouge-chinese's formula on rapidfuzz's longest common subsequence, which is far faster than its own."""
    sums: dict[Hashable, float] = {"sections": len(gold), "score": 0, "precision": 0, "recall": 0}
    for wanted, given in _token_pairs([(gold, predicted)]):
        common = LCSseq.similarity(wanted, given)
        precision, recall = share(common, len(given)), share(common, len(wanted))
        sums["score"] += 2 * precision * recall / (precision + recall + 1e-8)
        sums["precision"] += precision
        sums["recall"] += recall
    return sums


rouge_l = Metric(
    _tally_sections,
    lambda sums: {name: share(sums[name], sums["sections"]) for name in ("score", "precision", "recall")},
)


def rouge_n(pairs: SectionPairs) -> dict[str, float]:
    rouge = Rouge(metrics=["rouge-1", "rouge-2"])
    scores = [
        rouge.get_scores(" ".join(predicted), " ".join(gold))[0] if predicted else None
        for gold, predicted in _token_pairs(pairs)
    ]
    return {f"rouge_{n}": fmean(score[f"rouge-{n}"]["f"] if score else 0.0 for score in scores) for n in (1, 2)}


def _token_pairs(pairs: SectionPairs) -> Iterator[tuple[list[str], list[str]]]:
    for gold, predicted in pairs:
        for section, text in gold.items():
            guess = [] if predicted is None else tokenize(predicted.get(section, "")) or _EMPTY
            yield tokenize(text) or _EMPTY, guess
