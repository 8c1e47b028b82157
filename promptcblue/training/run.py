"""One training run, from its files to its folder."""

import contextlib
import math
import platform
import time
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list

from promptcblue import __version__
from promptcblue.errors import DivergedError, listing
from promptcblue.files import sha256_of
from promptcblue.modeling.chat import ChatEncoder, ChatFormat
from promptcblue.modeling.device import dtype_name
from promptcblue.modeling.loading import BaseModel
from promptcblue.rows import check_targets, read_rows
from promptcblue.runs import RunRecord, check_unused, new_folder, reserved_folder
from promptcblue.settings import TrainSettings
from promptcblue.terminal import console, progress_bar, say
from promptcblue.training.batching import shuffled_steps
from promptcblue.training.examples import EncodedRows, Example, encode_rows
from promptcblue.training.trainer import Trainer, start_accelerator


def train(settings: TrainSettings) -> Path:
    """Train an adapter and return its run folder.

    Raises:
        InputError: A file or setting is wrong. This is found before the weights are loaded.
        DivergedError: The loss stopped being finite.
    """
    if settings.out:
        check_unused(settings.out)
    files = {split: path for split, path in (("train", settings.train), ("dev", settings.dev)) if path}
    rows = {split: read_rows(path) for split, path in files.items()}
    for split_rows in rows.values():
        check_targets(split_rows)
    accelerator, dtype = start_accelerator(settings)
    if not accelerator.is_main_process:
        console.quiet = True
    base = BaseModel.open(settings.model)
    encoder = ChatEncoder(base, ChatFormat.of(base))
    context = base.context(settings.max_length)
    encoded = {split: encode_rows(rows.pop(split), encoder, context, settings.overlong) for split in files}
    data = {split: _describe_data(files[split], encoded[split]) for split in files}

    is_main = accelerator.is_main_process
    with reserved_folder(settings.out, settings.method) if is_main else contextlib.nullcontext(Path()) as folder:
        longest_row = max(len(example.tokens) for example in encoded["train"].examples)
        trainer = Trainer(accelerator, base.load_weights(dtype, accelerator.device), settings, longest_row)
        settings = replace(
            settings,
            dtype=dtype_name(dtype),  # type: ignore[arg-type]
            micro_batch_tokens=trainer.micro_batch_tokens,
            gradient_checkpointing=trainer.checkpointing,
        )
        _announce(trainer, settings, accelerator)
        results = _fit(trainer, settings, encoded) | {"device": accelerator.device.type}
        if is_main:
            record = RunRecord(
                finished=datetime.now(UTC).isoformat(timespec="microseconds"),
                base_model=base.name,
                base_revision=base.revision,
                chat_format=asdict(encoder.chat),
                longest_answers=encoded["train"].longest_answers,
                settings=settings.as_json(),
                data=data,
                versions=_versions(),
                results=results | {"processes": accelerator.num_processes},
            )
            folder = _save(folder, trainer, record)
    return broadcast_object_list([folder])[0]


def _describe_data(path: Path, encoded: EncodedRows) -> dict[str, Any]:
    for verb, origins in (("Trimmed", encoded.trimmed), ("Skipped", encoded.skipped)):
        if origins:
            say(f"{verb} these rows, which are longer than the context:{listing(origins)}")
    tokens = sum(len(example.tokens) for example in encoded.examples)
    say(f"{path}: {len(encoded.examples):,} rows, {tokens:,} tokens.")
    return {
        "path": str(path.resolve()),
        "sha256": sha256_of(path),
        "rows": len(encoded.examples),
        "tokens": tokens,
        "trimmed": encoded.trimmed,
        "skipped": encoded.skipped,
    }


def _announce(trainer: Trainer, settings: TrainSettings, accelerator: Any) -> None:
    tuned, total = trainer.model.get_nb_trainable_parameters()
    say(f"Tuning {tuned:,} weights ({tuned / total:.2%}) of {settings.model} with {settings.method}.")
    say(
        f"Running in {settings.dtype} on {accelerator.num_processes} × {accelerator.device.type}, "
        + ("with packed rows" if trainer.is_packed else "with padded batches, as this model cannot take packed rows")
        + (", recomputing activations to save memory." if trainer.checkpointing else ".")
    )


def _fit(trainer: Trainer, settings: TrainSettings, encoded: dict[str, EncodedRows]) -> dict[str, Any]:
    examples = encoded["train"].examples
    count = settings.max_steps or settings.epochs * math.ceil(len(examples) / settings.rows_per_step)
    started, losses = time.perf_counter(), []
    with progress_bar() as bar:
        progress = bar.add_task("Training", total=count, note="")
        for loss in trainer.fit(shuffled_steps(examples, settings.rows_per_step, settings.seed), count):
            losses.append(loss)
            bar.update(progress, advance=1, note=f"loss {loss:.4f}")
            if not console.is_terminal and len(losses) % math.ceil(count / 20) == 0:  # A log file shows no bar.
                say(f"Step {len(losses)} of {count}: loss {loss:.4f}")
    results = {"steps": count, "seconds": round(time.perf_counter() - started, 1), "losses": losses}
    # No step has checked the last update, so without dev rows one training row does.
    final_loss = _mean_loss(trainer, encoded["dev"].examples if "dev" in encoded else examples[:1])
    if "dev" in encoded:
        say(f"Dev loss: {final_loss:.4f}")
        results["dev_loss"] = final_loss
    return results


def _mean_loss(trainer: Trainer, examples: list[Example]) -> float:
    loss = trainer.loss_on(examples[start : start + 256] for start in range(0, len(examples), 256))
    if not math.isfinite(loss):
        raise DivergedError(f"After the last step the loss is {loss}, so nothing was saved. Lower --learning-rate.")
    return loss


def _save(folder: Path, trainer: Trainer, record: RunRecord) -> Path:
    if folder.exists() and any(folder.iterdir()):
        say(f"Something else wrote to {folder} during training, so this run takes another name.")
        folder = new_folder(folder)
    # LoRA leaves the embeddings alone; left to decide, peft asks the hub whether they changed.
    trainer.model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # peft's blank model card.
    record.save(folder)
    say(f"Saved the run to {folder}.")
    return folder


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "transformers", "tokenizers", "peft", "accelerate")}
    return {"promptcblue": __version__, "python": platform.python_version(), **libraries}
