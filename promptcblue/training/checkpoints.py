"""An unfinished run's folder: what it was started with, and its one whole checkpoint."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock
import torch

from promptcblue.errors import InputError, listing
from promptcblue.files.reading import read_json_document
from promptcblue.files.writing import flush_to_disk, to_json, write_whole
from promptcblue.modeling.methods import Tensors
from promptcblue.runs import METRICS, RECORD, RUNS, UNRECORDED_SETTINGS, check_unused, new_folder
from promptcblue.training.trainer import Trainer

_WORK = "unfinished"
_STARTED = "started.json"


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    metrics: list[dict[str, Any]] = field(default_factory=list)
    unlogged: dict[str, Any] = field(default_factory=dict)
    """The last step's metrics, while its evaluation is still to come."""
    best: dict[str, Any] = field(default_factory=dict)
    """The metrics of the best evaluation so far."""
    best_weights: Tensors = field(default_factory=dict)
    evaluations_since_best: int = 0


@contextlib.contextmanager
def claimed_folder(out: Path | None, method: str, identity: dict[str, Any]) -> Iterator[Path]:
    """The folder of this run: the unfinished one that the same command left, or else a new one.

    Raises:
        InputError: `out` holds a finished run, another unfinished one, or one that is running now.
    """
    folder = (
        out or next(_unfinished_with(identity), None) or new_folder(RUNS / f"{datetime.now():%Y%m%d-%H%M%S}-{method}")
    )
    started = folder / _WORK / _STARTED
    if (folder / RECORD).exists() or not started.exists():
        check_unused(folder)
    started.parent.mkdir(parents=True, exist_ok=True)
    with _lock_of(folder):
        if _last_checkpoint(folder):
            _check_same(folder, _read_identity(started), identity)
        else:
            write_whole(started, [to_json(identity, indent=2)])
        try:
            yield folder
        finally:
            if (folder / RECORD).exists():
                shutil.rmtree(folder / _WORK, ignore_errors=True)
            elif not _last_checkpoint(folder):  # There is nothing to resume.
                shutil.rmtree(folder / _WORK, ignore_errors=True)
                (folder / METRICS).unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    folder.rmdir()


def _lock_of(folder: Path) -> Any:
    try:
        return filelock.FileLock(folder / _WORK / "lock").acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(
            f"{folder} is being trained by another process. Wait for it, or give --out a new name."
        ) from error


def _unfinished_with(identity: dict[str, Any]) -> Iterator[Path]:
    for started in sorted(RUNS.glob(f"*/{_WORK}/{_STARTED}"), reverse=True):
        if not (started.parent.parent / RECORD).exists() and _read_identity(started) == identity:
            yield started.parent.parent


def was_started_unregrouped(out: Path | None, identity: dict[str, Any]) -> bool:
    """Whether this command's unfinished run is from a version that had no `regroup`, and so shuffled single rows."""
    wanted = identity | {"regroup": False}
    folder = out or next(_unfinished_with(wanted), None)
    if not (identity["regroup"] and folder and _last_checkpoint(folder)):
        return False
    return "regroup" not in read_json_document(folder / _WORK / _STARTED)


def _read_identity(started: Path) -> Any:
    return UNRECORDED_SETTINGS | read_json_document(started)


def _check_same(folder: Path, earlier: Any, identity: dict[str, Any]) -> None:
    if changed := [
        f"{key}: {earlier.get(key)} then, {now} now" for key, now in identity.items() if earlier.get(key) != now
    ]:
        raise InputError(
            f"{folder} holds an unfinished run with other data or settings:{listing(changed)}\n"
            "Repeat its command to resume it, or give --out a new name."
        )


def _last_checkpoint(folder: Path) -> Path | None:
    return max((folder / _WORK).glob("step-*"), key=lambda path: int(path.name.removeprefix("step-")), default=None)


def save_checkpoint(folder: Path, trainer: Trainer, progress: Progress) -> None:
    """The earlier checkpoint goes only when this one is whole on the disk."""
    accelerator, draft = trainer.accelerator, folder / _WORK / "draft"
    if accelerator.is_main_process:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
    accelerator.wait_for_everyone()
    try:
        trainer.backend.save(draft)
        if accelerator.is_main_process:
            torch.save({"progress": vars(progress), "method": trainer.method.state()}, draft / "progress.pt")
    except (OSError, RuntimeError) as error:  # torch reports a full disk as the second.
        shutil.rmtree(draft, ignore_errors=True)
        raise InputError(
            f"Cannot write a checkpoint in {folder} ({error}). Free some space and repeat the command."
        ) from error
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        flush_to_disk(draft)
        whole = draft.rename(draft.with_name(f"step-{progress.step}"))
        for older in set(whole.parent.glob("step-*")) - {whole}:
            shutil.rmtree(older)
    accelerator.wait_for_everyone()


def restore(folder: Path, trainer: Trainer) -> Progress:
    """The progress of the last checkpoint, with the trainer put back to it; or that of a new run."""
    if not (checkpoint := _last_checkpoint(folder)):
        return Progress()
    trainer.backend.load(checkpoint)
    saved = torch.load(checkpoint / "progress.pt", map_location="cpu", weights_only=True)
    trainer.method.state().update(saved["method"])
    return Progress(**saved["progress"])
