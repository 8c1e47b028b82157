"""Rewriting weights a tensor at a time, so that memory holds one output shard and never the model."""

import copy
import pickle
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

from promptcblue.converting.architectures import Architecture
from promptcblue.errors import InputError, listing
from promptcblue.files.writing import to_json, write_whole
from promptcblue.terminal import progress_bar

SHARD_BYTES = 2 * 1024**3
_FULL_PRECISION = (torch.float16, torch.bfloat16, torch.float32)

Tensors = Iterator[tuple[str, torch.Tensor]]


def write_weights(shards: Sequence[Path], architecture: Architecture, folder: Path) -> torch.dtype:
    """Write safetensors shards and their index, and return the dtype that most weights have."""
    files: dict[str, str] = {}
    bytes_by_dtype: Counter[torch.dtype] = Counter()
    pending: dict[str, torch.Tensor] = {}

    def flush() -> None:
        path = folder / f"model-{len(set(files.values())) + 1:05}.safetensors"
        try:
            save_file(pending, path, metadata={"format": "pt"})
        except SafetensorError as error:
            raise InputError(f"{path}: cannot be written ({error}). Give --out a disk with more room.") from error
        path.chmod(folder.stat().st_mode & 0o666)  # safetensors lets only the owner read.
        files.update(dict.fromkeys(pending, path.name))
        pending.clear()

    for name, tensor in _converted(shards, architecture):
        if pending and sum(held.nbytes for held in pending.values()) + tensor.nbytes > SHARD_BYTES:
            flush()
        # The copy frees the source file, and safetensors refuses tensors that share memory.
        pending[name] = tensor.detach().clone(memory_format=torch.contiguous_format)
        bytes_by_dtype[tensor.dtype] += tensor.nbytes
    flush()
    index = {"metadata": {"total_size": bytes_by_dtype.total()}, "weight_map": files}
    write_whole(folder / "model.safetensors.index.json", [to_json(index, indent=2)])
    return bytes_by_dtype.most_common(1)[0][0]


def _converted(shards: Sequence[Path], architecture: Architecture) -> Tensors:
    """Exactly the tensors that the new model has. transformers would fill a missing one with noise."""
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(copy.deepcopy(architecture.config))
    awaited = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
    with progress_bar() as bar:
        task = bar.add_task("Converting", total=len(awaited), note="tensors")
        for shard in shards:
            for old_name, old in _read(shard):
                if old.dtype not in _FULL_PRECISION:
                    raise InputError(
                        f"{shard}: {old_name} is {old.dtype}, so the model is already quantised. "
                        "Convert the full-precision release, and train with --quantize."
                    )
                for name, tensor in architecture.convert_tensor(old_name, old).items():
                    _check_shape(f"{shard}: {old_name}", list(tensor.shape), awaited.pop(name, None))
                    yield name, tensor
                    bar.advance(task)
    if awaited:
        raise InputError(
            f"{shards[0].parent} lacks weights that its config.json calls for. Download it again:{listing([*awaited])}"
        )


def _check_shape(origin: str, shape: list[int], expected: list[int] | None) -> None:
    if expected is None:
        raise InputError(
            f"{origin} is repeated, or has no place in the model that config.json describes. "
            "Use the config.json of these weights, and merge any adapter first."
        )
    if shape != expected:
        raise InputError(
            f"{origin} gives shape {shape} where config.json calls for {expected}. "
            "Use the config.json of these weights."
        )


def _read(shard: Path) -> Tensors:
    try:
        if shard.suffix == ".safetensors":
            with safe_open(shard, framework="pt") as file:
                for name in file.keys():  # noqa: SIM118 (It is not iterable.)
                    yield name, file.get_tensor(name)
            return
        # Baichuan-7B is a single file, which is mapped and not read whole. Only torch's zip format allows that.
        tensors = torch.load(shard, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(shard))
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{shard} is not a file of plain tensors, and pickled code is never run. "
            "Download it again (with `git lfs pull` in a clone), or use a safetensors release."
        ) from error
    except (SafetensorError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise InputError(
            f"{shard} is damaged or cut short ({error}). Download it again (with `git lfs pull` in a clone)."
        ) from error
    if not isinstance(tensors, dict) or not all(isinstance(value, torch.Tensor) for value in tensors.values()):
        raise InputError(
            f"{shard} holds more than named tensors, as a quantised model does. Use the full-precision release."
        )
    yield from tensors.items()
