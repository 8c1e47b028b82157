"""Guesses at an answer's next tokens, which one pass can verify: what followed its last tokens somewhere else."""

from promptcblue.generation.local.request import Request, as_text

_START = chr(0x10FFFF)
"""Marks where an answer starts. No vocabulary is this large."""
_MATCHES = (24, 16, 12, 8, 6, 4, 3, 2, 1)
_REMEMBERED_TOKENS = 20_000


class Drafter:
    def __init__(self) -> None:
        self._answers: dict[str, str] = {}
        self._own: dict[Request, tuple[str, str]] = {}

    def draft(self, request: Request, daring: float) -> list[int]:
        """A longer match is likelier to go on, so it gives a longer draft: `daring` tokens for each that matched."""
        if request not in self._own:
            self._own[request] = (_START + as_text(request.hints), as_text(request.prompt))
        hints, prompt = self._own[request]
        said = _START + as_text(request.tokens)
        for length in (length for length in _MATCHES if length <= len(said)):
            for source in (hints, said, prompt, self._answers.get(request.task, "")):
                if (found := source.rfind(said[-length:], 0, -1)) >= 0:
                    count = round(daring * (length if length < len(said) else length + 4))
                    following = source[found + length : found + length + count]
                    if source is said:  # What repeats once may go round again.
                        following = (following * count)[:count]
                    if following := following.partition(_START)[0]:
                        return list(map(ord, following))
        return []

    def finish(self, request: Request) -> None:
        self._own.pop(request, None)
        if request.ending == "stopped":
            answers = self._answers.get(request.task, "") + _START + as_text(request.answer)
            self._answers[request.task] = answers[-_REMEMBERED_TOKENS:]
