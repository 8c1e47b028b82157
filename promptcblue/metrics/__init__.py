"""The suites' metrics under their true names. Each counts row by row, then aggregates.

A metric takes pairs of gold and predicted answers in their shape's `scored` form. A prediction of None is unparsed
and earns no credit. It returns fractions: `score` first, then details.
"""

from promptcblue.metrics.characters import character_f1
from promptcblue.metrics.correlation import pearson
from promptcblue.metrics.f1 import accuracy, document_f1, macro_f1, micro_f1, relation_f1, weighted_f1
from promptcblue.metrics.metric import Metric
from promptcblue.metrics.rouge import rouge_l, rouge_n
from promptcblue.metrics.tree import tree_edit_ratio

METRICS: dict[str, Metric] = {
    "micro_f1": micro_f1,
    "macro_f1": macro_f1,
    "weighted_f1": weighted_f1,
    "rouge_l": rouge_l,
    "tree_edit_ratio": tree_edit_ratio,
    "span_f1": micro_f1,  # Its items are the mentions' places.
    "relation_f1": relation_f1,
    "document_f1": document_f1,
    "character_f1": character_f1,
    "accuracy": accuracy,
    "pearson": pearson,
}

SLOW_DETAILS = {"rouge_l": rouge_n}
"""Details that cost more than the score itself, and are computed only on request."""
