"""One generation job, from a file of rows to a file of predictions."""

import math
from dataclasses import asdict
from pathlib import Path

import torch

from promptcblue import __version__, samples
from promptcblue.errors import InputError, listing
from promptcblue.files import check_output, move_aside, sha256_of, short_hash, to_json, write_whole
from promptcblue.generation.decoding import Request, decode, longest_first
from promptcblue.generation.journal import Journal, holds_job
from promptcblue.modeling.chat import ChatEncoder
from promptcblue.modeling.device import dtype_name, fastest_dtype
from promptcblue.modeling.processes import join_processes
from promptcblue.modeling.trimming import trim_prompt
from promptcblue.modeling.tuned import Speaker, TunedModel, encoder_and_context
from promptcblue.row_sources import read_rows
from promptcblue.rows import Row
from promptcblue.runs import ADAPTER, RunRecord, newest_run, read_run
from promptcblue.settings import GenerateSettings
from promptcblue.terminal import progress_bar, say

_USUAL_ANSWER_LIMIT = 512


def generate(settings: GenerateSettings) -> Path:
    """Answer every row, and return the file that holds the rows with their predictions, in input order.

    Raises:
        InputError: A file or setting is wrong, or prompts do not fit the context.
    """
    state = join_processes(settings.threads)
    run = settings.run or (None if settings.model else newest_run())
    record = read_run(run) if run else None
    say(f"Using the {'' if settings.run else 'newest '}run {run}." if run else f"Using {settings.model}, untuned.")
    data, out = settings.data or _default_data(record), settings.out
    rows = read_rows(data)
    check_output(out, data)

    tuned = TunedModel.open(run, settings.model, settings.trust_remote_code)
    encoder, context = encoder_and_context(tuned.base, tuned.chat, tuned.settings, settings.max_length)
    requests = _make_requests(rows, encoder, context, settings, record)
    dtype = _choose_dtype(settings.dtype, state.device)
    quantize = (
        (record.settings["quantize"] if record else "none") if settings.quantize == "as-trained" else settings.quantize
    )
    generated_by = _signature(
        tuned, settings, dtype, quantize, [[row.fields for row in rows], asdict(encoder.chat)], requests
    )
    if holds_job(out, generated_by, len(rows)):
        say(f"{out} already holds the predictions of this model, data and settings.")
        return out

    journal = Journal(out, short_hash(generated_by), state.process_index)
    done = journal.results()
    state.wait_for_everyone()  # All must see the same rows as done before any adds to them.
    if state.is_main_process:
        _keep_existing(out)
    if done:
        say(f"Resuming: {len(done):,} of {len(rows):,} rows are done.")
    pending = longest_first([request for request in requests if request.index not in done])
    # One process spreads a large model over all GPUs; several take one GPU each.
    device_map = "auto" if state.device.type == "cuda" and state.num_processes == 1 else state.device
    try:
        speaker = tuned.load(dtype, device_map, quantize)
        _answer(speaker, pending[state.process_index :: state.num_processes], encoder, settings.batch_rows, journal)
    except torch.OutOfMemoryError as error:
        raise InputError("The GPU ran out of memory. Lower --batch-rows, or try --quantize nf4.") from error
    state.wait_for_everyone()
    if state.is_main_process:
        _finish(out, rows, journal, generated_by)
    state.wait_for_everyone()
    return out


def _answer(speaker: Speaker, requests: list[Request], encoder: ChatEncoder, batch_rows: int, journal: Journal) -> None:
    with progress_bar() as bar:
        shown = bar.add_task("Generating", total=len(requests), note="")
        for done in decode(speaker, requests, encoder.chat.stop_tokens, batch_rows):
            result = {"prediction": encoder.decode(done.answer), "cut_off": not done.stopped, "trimmed": done.trimmed}
            journal.add(done.index, result)
            bar.advance(shown)


def _default_data(record: RunRecord | None) -> Path:
    dev = Path(record.data["dev"]["path"]) if record and "dev" in record.data else samples.DEV
    say("No --data given: using the packaged, model-written samples." if dev == samples.DEV else f"Using {dev}.")
    return dev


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
    tuned: TunedModel,
    settings: GenerateSettings,
    dtype: torch.dtype,
    quantize: str,
    inputs: object,
    requests: list[Request],
) -> str:
    """Names all that decides the predictions. It tells one job from another, and goes into the score's signature."""
    base, run = tuned.base, tuned.run
    parts = {
        "model": f"{base.name if base.revision else Path(base.name).name}@{base.identity()}",
        "adapter": sha256_of(run / ADAPTER)[:12] if run else "none",
        "decoding": "greedy",
        "max_new_tokens": settings.max_new_tokens or "default",
        "dtype": dtype_name(dtype) + ("" if quantize == "none" else f"+{quantize}"),
        "job": short_hash([__version__, inputs, [(r.prompt, r.max_new_tokens) for r in requests]]),
    }
    return "|".join(f"{name}:{value}" for name, value in parts.items())


def _keep_existing(out: Path) -> None:
    if out.exists():
        say(f"{out} is from another model, data or setting. Moved it to {move_aside(out)}.")


def _finish(out: Path, rows: list[Row], journal: Journal, generated_by: str) -> None:
    _keep_existing(out)  # Another job may have finished meanwhile.
    results = journal.results()
    signed = {"generated_by": generated_by}
    write_whole(out, (to_json(row.fields | results[index] | signed) for index, row in enumerate(rows)))
    journal.remove()
    say(f"Wrote {len(rows):,} predictions to {out}.")
    if cut_off := sum(result["cut_off"] for result in results.values()):
        say(f'{cut_off:,} of them hit the length limit and are marked "cut_off". --max-new-tokens raises it.')
