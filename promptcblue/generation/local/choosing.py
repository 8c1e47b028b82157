"""From logits to a request's next tokens. The choice depends on nothing but the request, so batching cannot move it."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from promptcblue.errors import DivergedError
from promptcblue.generation.local.grammars import Guides
from promptcblue.generation.local.loops import ends_in_loop
from promptcblue.generation.local.request import Request
from promptcblue.modeling.device import to_device


@dataclass(frozen=True)
class Reasoning:
    is_closed: Callable[[list[int]], bool]
    """Whether these last tokens end in the closing tag."""
    tag: list[int]
    after_tag: list[int]


@dataclass(frozen=True)
class Chooser:
    stops: Collection[int]
    guides: Guides | None = None
    reasoning: Reasoning | None = None
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    stops_loops: bool = True

    def start(self, request: Request) -> None:
        if not (self.reasoning and request.max_reasoning_tokens):
            self._start_answer(request)

    def extend(self, request: Request, logits: torch.Tensor, likeliest: int) -> None:
        """Add one token, and then all that are forced."""
        token = self._choose(request, logits, likeliest)
        if request.answer_start is None:
            self._reason(request, token)
        elif token in self.stops:
            request.ending, request.guide = "stopped", None
        else:
            self._answer(request, [token])

    def _choose(self, request: Request, logits: torch.Tensor, likeliest: int) -> int:
        allowed = np.frombuffer(request.guide.compute_bitmask(), np.uint8) if request.guide else None
        allowed = allowed if _has_guide(request) else None
        is_allowed = allowed is None or allowed[likeliest // 8] >> likeliest % 8 & 1
        is_weighed = request.wants_probability and request.answer_start is not None
        if is_allowed and not self.temperature and not is_weighed:
            return likeliest
        logits = logits.float()
        if allowed is not None:
            refused = np.unpackbits(~allowed, count=len(logits), bitorder="little").view(bool)
            logits = logits.masked_fill(to_device(refused, logits.device), -math.inf)
        token = self._sample(request, logits) if self.temperature else likeliest if is_allowed else int(logits.argmax())
        if is_weighed:
            request.probability *= logits.softmax(dim=0)[token].item()
        return token

    def _sample(self, request: Request, logits: torch.Tensor) -> int:
        """The largest of the logits plus Gumbel noise, which is seeded by the row and the place in it."""
        weights = (logits / self.temperature).softmax(dim=0)
        if self.top_p < 1:
            ordered, order = weights.sort(descending=True, stable=True)
            weights = weights.scatter(0, order, ordered * (ordered.cumsum(dim=0) - ordered < self.top_p))
        seed = int(np.random.SeedSequence([self.seed, request.index, len(request.tokens)]).generate_state(1)[0])
        noise = torch.empty_like(weights).exponential_(generator=torch.Generator(logits.device).manual_seed(seed))
        return int((weights / noise.clamp_(min=1e-30)).argmax())

    def _reason(self, request: Request, token: int) -> None:
        reasoning, tokens = self.reasoning, request.tokens
        assert reasoning
        tokens += [token] * (token not in self.stops)
        is_spent = len(tokens) + len(reasoning.tag) + len(reasoning.after_tag) >= request.max_reasoning_tokens
        is_closed = reasoning.is_closed(tokens[-len(reasoning.tag) - 2 :])
        if is_closed or is_spent or token in self.stops or ends_in_loop(tokens):
            tokens += reasoning.tag * (not is_closed) + reasoning.after_tag
            self._start_answer(request)

    def _start_answer(self, request: Request) -> None:
        request.answer_start = len(request.tokens)
        if request.grammar and self.guides:
            request.guide = self.guides.start(request.grammar)
            self._answer(request, [])

    def _answer(self, request: Request, tokens: Sequence[int]) -> None:
        if guide := request.guide:
            guide.consume_tokens(tokens)
            forced = guide.compute_ff_tokens()
            guide.consume_tokens(forced)
            tokens = [*tokens, *forced]
        room = request.max_new_tokens - len(request.answer)
        for token in tokens[:room]:
            request.tokens.append(token)
            if self.stops_loops and ends_in_loop(request.answer):
                request.ending = "looped"
                break
        else:
            if _has_guide(request) and guide.is_stopped() and len(tokens) <= room:
                request.ending = "stopped"
            elif len(tokens) >= room:
                request.ending = "cut_off"
        if request.ending:
            request.guide = None


def _has_guide(request: Request) -> bool:
    """A grammar can be past llguidance's limits, which must not cost the other rows their answers."""
    if request.guide and request.guide.is_error():
        request.guide, request.lost_guide = None, True
    return request.guide is not None


def likeliest_tokens(logits: torch.Tensor) -> list[int]:
    best = logits.max(dim=-1)
    if not best.values.isfinite().all():
        raise DivergedError("The model's output is not finite. Try --dtype float32, or check its weights.")
    return best.indices.tolist()
