"""The official scorer's metrics under their true names. Each counts row by row, then aggregates.

A metric takes pairs of gold and predicted answers in their shape's `scored` form. A prediction of None is unparsed
and earns no credit. It returns fractions: `score` first, then details.
"""

from promptcblue.metrics.f1 import macro_f1, micro_f1, weighted_f1
from promptcblue.metrics.metric import Metric
from promptcblue.metrics.rouge import rouge_l, rouge_n
from promptcblue.metrics.tree import tree_edit_ratio

METRICS: dict[str, Metric] = {
    "micro_f1": micro_f1,
    "macro_f1": macro_f1,
    "weighted_f1": weighted_f1,
    "rouge_l": rouge_l,
    "tree_edit_ratio": tree_edit_ratio,
}

SLOW_DETAILS = {"rouge_l": rouge_n}
"""Details that cost more than the score itself, and are computed only on request."""
