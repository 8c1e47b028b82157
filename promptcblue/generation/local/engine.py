"""Continuous batching on packed rows: each pass reads new prompts, and verifies a draft of every running answer."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from promptcblue.generation.local.choosing import Chooser, likeliest_tokens
from promptcblue.generation.local.drafts import Drafter
from promptcblue.generation.local.request import Request
from promptcblue.modeling.attention import packed_attention_in
from promptcblue.modeling.attention.cached import Cache, CachedRows, Extension
from promptcblue.modeling.attention.packed_rows import common_length
from promptcblue.modeling.device import to_device
from promptcblue.modeling.tuned import Speaker

_CPU_PASS_TOKENS, _GPU_PASS_TOKENS = 1024, 8192
_LONGEST_DRAFT = 32


@dataclass(eq=False)
class _Row:
    request: Request
    prompt: np.ndarray
    slots: range
    known: int
    """Its tokens that are in the cache."""
    copy_from: int | None
    draft: list[int] = field(default_factory=list)

    def unknown(self) -> list[int]:
        prompt, tokens = self.request.prompt, self.request.tokens
        return [*prompt[self.known :], *tokens[max(0, self.known - len(prompt)) :], *self.draft]


class Engine:
    def __init__(self, speaker: Speaker, chooser: Chooser, most_rows: int, cache_tokens: int, drafts: bool) -> None:
        self._speaker, self._chooser, self._most_rows, self._cache_tokens = speaker, chooser, most_rows, cache_tokens
        self._device, self._drafts, self._drafter = speaker.model.device, drafts, Drafter()
        self._learnt = 0 if speaker.steering.prefix is None else len(speaker.steering.prefix)

    def decode(self, requests: Sequence[Request]) -> Iterator[Request]:
        """Answer the requests in their order, and yield each when it is finished."""
        sizes = sorted(self._learnt + request.most_tokens for request in requests)
        slots = max(*sizes[-1:], 0, min(self._cache_tokens, sum(sizes[-self._most_rows - 1 :])))
        cache = Cache(self._learnt + slots, self._speaker.steering.prefix)
        waiting, running, newest = deque(requests), list[_Row](), list[_Row]()
        while waiting or running:
            # The newest row keeps its slots even when it is finished, as the next is likeliest to begin like it.
            if admitted := self._admit(waiting, running, newest, cache) or (
                not running and self._admit(waiting, running, [], cache)
            ):
                running, newest = running + admitted, admitted[-1:]
            self._pass(running, cache)
            for row in running:
                if row.request.ending:
                    self._drafter.finish(row.request)
                    yield row.request
            running = [row for row in running if not row.request.ending]

    def _admit(self, waiting: deque[Request], running: list[_Row], kept: list[_Row], cache: Cache) -> list[_Row]:
        admitted: list[_Row] = []
        tokens = _CPU_PASS_TOKENS if self._device.type == "cpu" else _GPU_PASS_TOKENS
        while waiting and tokens > 0 and len(running) + len(admitted) < self._most_rows:
            present = [*kept, *running, *admitted]
            if not (slots := self._free_slots(present, self._learnt + waiting[0].most_tokens, cache)):
                break
            request = waiting.popleft()
            prompt = np.array(request.prompt)
            # The last token is always computed, for its logits.
            offers = ((common_length(row.prompt, prompt, len(prompt) - 1), row.slots.start) for row in present)
            known, start = max(offers, default=(0, 0))
            admitted.append(_Row(request, prompt, slots, known, start if known + self._learnt else None))
            self._chooser.start(request)
            tokens -= len(prompt) - known
        return admitted

    def _free_slots(self, rows: list[_Row], count: int, cache: Cache) -> range | None:
        start = self._learnt
        for taken in sorted((row.slots for row in rows), key=lambda slots: slots.start):
            if taken.start - start >= count:
                break
            start = taken.stop
        return range(start, start + count) if start + count <= cache.slots else None

    @torch.no_grad()
    def _pass(self, rows: list[_Row], cache: Cache) -> None:
        # With few rows a pass costs the same whatever it holds, so a wrong draft costs nothing.
        daring = 2.0 if len(rows) <= 8 else 1.0
        for row in rows:
            request = row.request
            room = min(_LONGEST_DRAFT, request.most_tokens - len(request.prompt) - len(request.tokens) - 1)
            row.draft = self._drafter.draft(request, daring)[:room] if self._drafts and not request.ending else []
        logits = self._logits(rows, cache)
        likeliest, first = likeliest_tokens(logits), 0
        for row in rows:
            self._verify(row, logits[first:], likeliest[first : first + len(row.draft) + 1])
            first += len(row.draft) + 1

    def _logits(self, rows: list[_Row], cache: Cache) -> torch.Tensor:
        """For each row, those that follow its last token and each token of its draft."""
        fed = [row.unknown() for row in rows]
        ends = np.cumsum([len(tokens) for tokens in fed])
        pairs = list(zip(rows, map(len, fed), strict=True))
        arrays = {
            "input_ids": np.concatenate(fed)[None],
            "position_ids": np.concatenate([np.arange(row.known, row.known + new) for row, new in pairs])[None],
            "logits_to_keep": np.concatenate(
                [np.arange(end - len(row.draft) - 1, end) for row, end in zip(rows, ends, strict=True)]
            ),
        }
        extensions = [Extension(row.slots.start, self._learnt + row.known, new, row.copy_from) for row, new in pairs]
        inputs = {name: to_device(array, self._device) for name, array in arrays.items()}
        with packed_attention_in(self._speaker.model):
            output = self._speaker(inputs | {"packed_rows": CachedRows(cache, extensions), "use_cache": False})
        return output.logits[0]

    def _verify(self, row: _Row, logits: torch.Tensor, likeliest: list[int]) -> None:
        """Choose tokens for as long as they are the draft's, since only then are the next logits the right ones."""
        request, before, matched = row.request, len(row.request.tokens), 0
        while not request.ending:
            self._chooser.extend(request, logits[matched], likeliest[matched])
            added = request.tokens[before:]
            if added != row.draft[: len(added)]:
                break
            matched = len(added)
        row.known, row.copy_from = len(request.prompt) + before + matched, None
