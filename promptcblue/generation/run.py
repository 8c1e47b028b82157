"""One generation job, from a file of rows to a file of predictions."""

import math
from dataclasses import asdict
from pathlib import Path

import torch

from promptcblue import __version__, samples
from promptcblue.errors import InputError, listing
from promptcblue.files import check_output, move_aside, sha256_of, short_hash, to_json, write_whole
from promptcblue.generation.decoding import Request, decode
from promptcblue.generation.journal import Journal, holds_job
from promptcblue.modeling.chat import ChatEncoder, ChatFormat
from promptcblue.modeling.device import dtype_name, fastest_dtype, set_threads
from promptcblue.modeling.loading import BaseModel
from promptcblue.modeling.methods import load_adapter
from promptcblue.modeling.trimming import trim_prompt
from promptcblue.rows import Row, read_rows
from promptcblue.runs import ADAPTER, RunRecord, newest_run, read_run
from promptcblue.settings import GenerateSettings
from promptcblue.terminal import progress_bar, say

_USUAL_ANSWER_LIMIT = 512


def generate(settings: GenerateSettings) -> Path:
    """Answer every row, and return the file that holds the rows with their predictions, in input order.

    Raises:
        InputError: A file or setting is wrong, or prompts do not fit the context.
    """
    run = settings.run or (None if settings.model else newest_run())
    record = read_run(run) if run else None
    say(f"Using the {'' if settings.run else 'newest '}run {run}." if run else f"Using {settings.model}, untuned.")
    data, out = settings.data or _default_data(record), settings.out
    rows = read_rows(data)
    check_output(out, data)

    base = _open_base(settings.model, record)
    encoder = ChatEncoder(base, ChatFormat(**record.chat_format) if record else ChatFormat.of(base))
    requests = _make_requests(rows, encoder, base.context(settings.max_length), settings, record)
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    set_threads(settings.threads, device)
    dtype = _choose_dtype(settings.dtype, device)
    generated_by = _signature(base, run, dtype, settings, [sha256_of(data), asdict(encoder.chat)], requests)
    if holds_job(out, generated_by, len(rows)):
        say(f"{out} already holds the predictions of this model, data and settings.")
        return out

    journal = Journal(out, short_hash(generated_by))
    _keep_existing(out)
    if journal.results:
        say(f"Resuming: {len(journal.results):,} of {len(rows):,} rows are done.")
    model = base.load_weights(dtype, "auto" if device.type == "cuda" else device)
    model = (load_adapter(model, run) if run else model).eval()
    pending = [request for request in requests if request.index not in journal.results]
    with progress_bar() as bar:
        progress = bar.add_task("Generating", total=len(rows), completed=len(journal.results), note="")
        for done in decode(model, pending, encoder.chat.stop_tokens, settings.batch_rows):
            result = {"prediction": encoder.decode(done.answer), "cut_off": not done.stopped, "trimmed": done.trimmed}
            journal.add(done.index, result)
            bar.advance(progress)
    _finish(out, rows, journal, generated_by)
    return out


def _default_data(record: RunRecord | None) -> Path:
    dev = Path(record.data["dev"]["path"]) if record and "dev" in record.data else samples.DEV
    say("No --data given: using the packaged, model-written samples." if dev == samples.DEV else f"Using {dev}.")
    return dev


def _open_base(model: str | None, record: RunRecord | None) -> BaseModel:
    if record and model in (None, record.base_model):
        return BaseModel.open(record.base_model, record.base_revision)
    return BaseModel.open(str(model))


def _choose_dtype(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)
    # In half precision, near ties between tokens fall differently from one batch to another.
    return torch.float32 if device.type == "cpu" else fastest_dtype(device)


def _make_requests(
    rows: list[Row], encoder: ChatEncoder, context: int, settings: GenerateSettings, record: RunRecord | None
) -> list[Request]:
    longest_answers = record.longest_answers if record else {}
    requests, too_long = [], []
    for index, (row, whole) in enumerate(zip(rows, encoder.prompts([row.prompt for row in rows]), strict=True)):
        usual = max(_USUAL_ANSWER_LIMIT, math.ceil(1.5 * longest_answers.get(row.task.name, 0)))
        limit = settings.max_new_tokens or usual
        room = context - min(limit, context // 4)
        prompt = whole
        if settings.overlong == "trim" and len(whole) > room:
            prompt = trim_prompt(row, encoder, room) or whole
        if len(prompt) >= context:
            too_long.append(f"{row.origin}: {len(prompt):,} tokens")
        requests.append(Request(index, prompt, min(limit, context - len(prompt)), trimmed=prompt is not whole))
    if too_long:
        fix = "Trimming cannot fit them. Use" if settings.overlong == "trim" else "Use --overlong trim, or"
        raise InputError(
            f"These prompts leave no room for an answer in the context of {context:,} tokens:{listing(too_long)}\n"
            f"{fix} a longer --max-length or model."
        )
    if trimmed := [rows[request.index].origin for request in requests if request.trimmed]:
        say(f"Trimmed these prompts to leave room for an answer:{listing(trimmed)}")
    return requests


def _signature(
    base: BaseModel,
    run: Path | None,
    dtype: torch.dtype,
    settings: GenerateSettings,
    inputs: list[object],
    requests: list[Request],
) -> str:
    """Names all that decides the predictions. It tells one job from another, and goes into the score's signature."""
    parts = {
        "model": f"{base.name if base.revision else Path(base.name).name}@{base.identity()}",
        "adapter": sha256_of(run / ADAPTER)[:12] if run else "none",
        "decoding": "greedy",
        "max_new_tokens": settings.max_new_tokens or "default",
        "dtype": dtype_name(dtype),
        "job": short_hash([__version__, inputs, [(r.prompt, r.max_new_tokens) for r in requests]]),
    }
    return "|".join(f"{name}:{value}" for name, value in parts.items())


def _keep_existing(out: Path) -> None:
    if out.exists():
        say(f"{out} is from another model, data or setting. Moved it to {move_aside(out)}.")


def _finish(out: Path, rows: list[Row], journal: Journal, generated_by: str) -> None:
    _keep_existing(out)  # Another job may have finished meanwhile.
    results = [journal.results[index] | {"generated_by": generated_by} for index in range(len(rows))]
    write_whole(out, (to_json(row.fields | result) for row, result in zip(rows, results, strict=True)))
    journal.path.unlink(missing_ok=True)
    say(f"Wrote {len(rows):,} predictions to {out}.")
    if cut_off := sum(result["cut_off"] for result in journal.results.values()):
        say(f'{cut_off:,} of them hit the length limit and are marked "cut_off". --max-new-tokens raises it.')
