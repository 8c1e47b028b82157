"""Each row's grammar, and llguidance's matcher for it."""

from collections.abc import Collection, Sequence
from typing import Any

import llguidance
import llguidance.hf

from promptcblue.modeling.chat import ChatEncoder
from promptcblue.modeling.loading import BaseModel
from promptcblue.modeling.sizes import Sizes
from promptcblue.postprocess.grammar import Limits
from promptcblue.rows import Row

_RULES_TO_DROP = ((), ("order",), ("spans",), ("order", "spans"))
_TOLERATED_SHARE = 0.02
"""Of a task's targets. Real annotation has slips, and a rule that is almost always right still helps."""
_PROBE = "答：a b\n齲1"


def grammar_of(row: Row, rules_off: Collection[str] = ()) -> str | None:
    if "format" in rules_off:
        return None
    limits = Limits(row.task.not_in_list, spans="spans" not in rules_off, order="order" not in rules_off)
    return row.task.shape.grammar(row.question, limits)


def rules_broken_by(rows: Sequence[Row]) -> list[str]:
    """The fewest rules without which the grammar takes the targets of one task's rows."""
    rows, as_bytes = [row for row in rows if row.target.strip()], llguidance.LLTokenizer("byte")
    for rules_off in _RULES_TO_DROP:
        refused = 0
        for row in rows:
            matcher, target = _matcher(as_bytes, str(grammar_of(row, rules_off))), list(row.target.strip().encode())
            refused += not (matcher.consume_tokens(target) and matcher.is_accepting())
            if refused > _TOLERATED_SHARE * len(rows):
                break
        else:
            return list(rules_off)
    return ["format"]


def _matcher(tokenizer: Any, grammar: str, opening: str = "") -> Any:
    return llguidance.LLMatcher(tokenizer, f"start: WHOLE\nWHOLE: {opening} ANSWER\nANSWER: {grammar}", log_level=0)


class Guides:
    """Matchers on one model's vocabulary."""

    def __init__(self, tokenizer: Any, starts_with_space: bool) -> None:
        self._tokenizer, self._opening = tokenizer, '" "' * starts_with_space

    @classmethod
    def of(cls, base: BaseModel, encoder: ChatEncoder) -> "Guides | None":
        """None if the tokens are not the text's own bytes, as in BERT's and T5's vocabularies."""
        size = max(len(base.tokenizer), Sizes.of(base.config).vocabulary)
        try:
            tokenizer = llguidance.hf.from_tokenizer(base.tokenizer, size, encoder.chat.stop_tokens)
        except ValueError:
            return None
        written = tokenizer.decode_str(encoder.answers([_PROBE])[0][:-1])
        return cls(tokenizer, starts_with_space=written != _PROBE) if written in (_PROBE, f" {_PROBE}") else None

    def start(self, grammar: str) -> Any:
        return _matcher(self._tokenizer, grammar, self._opening)
