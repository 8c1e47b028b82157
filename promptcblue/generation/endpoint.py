"""Answers from an OpenAI-compatible server, one request for each row."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any
from urllib.parse import urlsplit

import openai

from promptcblue.errors import InputError, listing
from promptcblue.files.hashing import short_hash
from promptcblue.generation.answerer import USUAL_ANSWER_LIMIT, Answerer, Result
from promptcblue.postprocess.text import without_thinking
from promptcblue.rows import Row
from promptcblue.settings import GenerateSettings
from promptcblue.terminal import say

KEY_VARIABLE = "PROMPTCBLUE_API_KEY"
"""Our own, so that a key meant for one company is not sent to whichever server is named."""
_DISPENSABLE = ("chat_template_kwargs", "max_tokens")
"""Fields that some servers refuse. The first is then left out, and the second goes by its newer name."""
_HEADERS = {"accept", "accept-encoding", "connection", "content-length", "content-type", "host", "user-agent"}
_MOST_ERRORS_IN_A_ROW = 20


class Endpoint(Answerer):
    def __init__(self, settings: GenerateSettings) -> None:
        self.settings, self._url, self._key = settings, _checked_url(settings), _key()
        # A redirect, or a proxy that can read the request, would take the text to a place that the user did not name.
        transport = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=self._url.scheme == "https", event_hooks={"request": [self._own_headers]}
        )
        options: dict[str, Any] = {"max_retries": settings.retries, "timeout": settings.timeout_seconds}
        self._client = openai.OpenAI(base_url=self._url.geturl(), api_key="none", http_client=transport, **options)
        self._fields, self._prompts = _request_fields(settings), list[str]()
        self._refused: set[str] = set()
        self.must_be_told_to_think = settings.reasoning

    def _own_headers(self, request: Any) -> None:
        """The client adds whatever OpenAI's own variables hold, which may be another company's key."""
        for name in set(request.headers) - _HEADERS:
            del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    def fits(self, row: Row) -> bool:
        """The server's tokenizer is unknown, so a character counts as a token."""
        limit = self.settings.max_length
        return not limit or len(row.prompt) + min(self._fields.get("max_tokens", 0), limit // 4) <= limit

    def prepare(self, rows: Sequence[Row], shown: Sequence[Row]) -> None:
        self._prompts = [row.prompt for row in shown]
        if too_long := [f"{row.origin}: {len(row.prompt):,} characters" for row in shown if not self.fits(row)]:
            raise InputError(f"These prompts leave no room for an answer:{listing(too_long)}\nRaise --max-length.")

    def signature(self) -> dict[str, Any]:
        job = short_hash([self._url.geturl(), self._fields, self._prompts])
        return {"model": f"{self.settings.model}@endpoint", "constrained": "no", "job": job}

    def answer(self, indices: Sequence[int], tried: Collection[int] = ()) -> Iterator[tuple[int, Result]]:
        if not indices:
            return
        characters = sum(len(self._prompts[index]) for index in indices)
        say(f"Sending {len(indices):,} requests with {characters:,} characters to {self._url.netloc}.")
        totals, errors, has_answered = Counter[str](), 0, False
        try:
            for index, result in self._ask_all(indices, is_new=not tried):
                yield index, result
                notes = result["generation"]
                totals.update(notes.get("tokens", {}))
                has_answered |= "tokens" in notes
                is_general = notes.get("failure") in (["unavailable"] if has_answered else ["unavailable", "refused"])
                # A row that fails again may be at fault itself, and must not keep the job from ever ending.
                errors = errors + 1 if is_general and index not in tried else 0
                if errors == _MOST_ERRORS_IN_A_ROW:
                    raise InputError(
                        f"{errors} requests in a row failed ({notes['detail']}). "
                        "The answers so far are kept: mend the cause, and repeat the command."
                    )
        finally:
            if totals:
                say(f"The server counted {totals['prompt']:,} prompt and {totals['answer']:,} answer tokens.")

    def _ask_all(self, indices: Sequence[int], is_new: bool) -> Iterator[tuple[int, Result]]:
        # The first goes alone, so that a wrong address or key costs one request.
        yield self._ask(indices[0], is_first=True, is_new=is_new)
        with ThreadPool(self.settings.concurrency) as pool:  # Its threads do not hold up Ctrl-C.
            yield from pool.imap_unordered(self._ask, indices[1:])

    def _ask(self, index: int, is_first: bool = False, is_new: bool = False) -> tuple[int, Result]:
        try:
            return index, _read_reply(self._post(self._prompts[index]))
        except (openai.APIError, json.JSONDecodeError) as error:
            status, detail = getattr(error, "status_code", 0), _cause(error)
            detail = (detail.replace(self._key, "…") if self._key else detail)[:300]
            is_unreachable = is_first and type(error) is openai.APIConnectionError
            is_misaddressed = is_new and (status in (403, 404, 405) or 300 <= status < 400)
            is_filtered = "content_filter" in detail or "inspection" in detail
            if not is_filtered and (status in (401, 402) or is_unreachable or is_misaddressed):
                raise InputError(
                    f"{self._url.geturl()}: {detail}\nCheck the URL, which usually ends in /v1, the name in --model, "
                    f"and the key in {KEY_VARIABLE}."
                ) from None
            is_about_row = 400 <= status < 500 and status not in (408, 429)
            kind = "filtered" if is_filtered else "refused" if is_about_row else "unavailable"
            return index, _result(failure=kind, detail=detail)

    def _post(self, prompt: str) -> Any:
        refused = set(self._refused)
        while True:
            body = self._fields | {"messages": [{"role": "user", "content": prompt}]}
            if "max_tokens" in refused:
                body["max_completion_tokens"] = body["max_tokens"]
            body = {name: value for name, value in body.items() if name not in refused}
            try:
                reply = self._client.post("/chat/completions", body=body, cast_to=object)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                cause = _cause(error)
                named = {name for name in _DISPENSABLE if name in body and name in cause}
                if "max_completion_tokens" not in cause or "context" in cause:
                    named.discard("max_tokens")  # Its value is at fault, not its name.
                if not named:
                    raise
                refused |= named
            else:
                self._refused |= refused  # Only now is it known that they were the cause.
                return reply


def _cause(error: Exception) -> str:
    text = f"{error.status_code} {error.response.text}" if isinstance(error, openai.APIStatusError) else str(error)
    return " ".join(text.split())


def _checked_url(settings: GenerateSettings) -> Any:
    try:
        url = urlsplit(str(settings.endpoint).strip().rstrip("/").removesuffix("/chat/completions"))
        is_plain = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_plain = False
    if not is_plain or url.username or url.password or url.query:
        raise InputError(
            f"--endpoint takes a plain URL such as http://localhost:8000/v1. A key goes in {KEY_VARIABLE}."
        )
    return url


def _key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} holds a character that no key has. Copy the key again.")
    return key


def _request_fields(settings: GenerateSettings) -> dict[str, Any]:
    thinking = settings.max_reasoning_tokens if settings.reasoning else 0
    fields = {
        "model": settings.model,
        "temperature": settings.temperature,
        **({"top_p": settings.top_p, "seed": settings.seed} if settings.temperature else {}),
        "max_tokens": (settings.max_new_tokens or USUAL_ANSWER_LIMIT) + thinking,
        "chat_template_kwargs": {"enable_thinking": settings.reasoning},
    }
    for name, value in settings.request_fields.items():
        try:
            fields[name] = json.loads(value)
        except ValueError:
            fields[name] = value
    return {name: value for name, value in fields.items() if value is not None}


def _read_reply(reply: Any) -> Result:
    try:
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        message, reason = choice.get("message") or {}, choice.get("finish_reason")
        content = _text_of(message.get("content"))
        thought = _text_of(message.get("reasoning_content") or message.get("reasoning"))
        answer = without_thinking(content).strip()
        tokens = {"prompt": int(usage.get("prompt_tokens") or 0), "answer": int(usage.get("completion_tokens") or 0)}
    except (LookupError, TypeError, AttributeError, ValueError):
        return _result(failure="unavailable", detail="the reply is not a chat completion")
    notes: dict[str, Any] = {"tokens": tokens}
    if thought := thought or content.rpartition("</think>")[0].replace("<think>", "").strip():
        notes["reasoning"] = thought
    if reason in ("content_filter", "sensitive") or message.get("refusal"):
        return _result(failure="filtered", detail="the server withheld the answer", **notes)
    if not answer:
        detail = "the length limit came before any answer" if reason == "length" else "the answer is empty"
        return _result(failure="empty", detail=detail, **notes)
    return _result(answer, reason == "length", **notes)


def _text_of(content: Any) -> str:
    text = "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""
    return text.encode(errors="replace").decode()  # A cut can leave half of a character.


def _result(prediction: str = "", cut_off: bool = False, **notes: Any) -> Result:
    return {"prediction": prediction, "cut_off": cut_off, "trimmed": False, "generation": notes}
