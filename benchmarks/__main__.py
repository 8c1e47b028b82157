"""Run promptcblue and its peers in turn on the same rows, and print the ratios."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from benchmarks.job import DEVICE, SHAPES, Job
from promptcblue import samples
from promptcblue.modeling.chat import ChatEncoder, ChatFormat
from promptcblue.modeling.device import dtype_name, fastest_dtype
from promptcblue.modeling.loading import BaseModel
from promptcblue.modeling.methods import METHODS
from promptcblue.row_sources import read_rows

OURS = "promptcblue"
_TRL_TUNED = {"gradient_checkpointing": False}
CONTENDERS: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "training": {
        OURS: ("our_training", {}),
        **{f"method-{name}": ("our_training", {"method": name}) for name in METHODS if name != "lora"},
        "trl-defaults": ("trl_training", {}),
        "trl-batch-1": ("trl_training", _TRL_TUNED | {"per_device_train_batch_size": 1}),
        **{
            f"trl-grouped-{size}": (
                "trl_training",
                _TRL_TUNED | {"per_device_train_batch_size": size, "train_sampling_strategy": "group_by_length"},
            )
            for size in (2, 4)
        },
        "trl-padding-free-4": ("trl_training", _TRL_TUNED | {"per_device_train_batch_size": 4, "padding_free": True}),
        **{f"plain-batch-{size}": ("plain_training", {"batch": size}) for size in (1, 4)},
        "plain-recompute-16": ("plain_training", {"batch": 16, "gradient_checkpointing": True}),
    },
    "generation": {
        OURS: ("our_generation", {}),
        **{f"generate-batch-{size}": ("plain_generation", {"batch": size}) for size in (1, 4, 8, 32)},
    },
}


def main() -> None:
    arguments = _parse_arguments()
    processor = torch.cuda.get_device_name() if DEVICE.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{processor}, torch {torch.__version__}; median of {arguments.repeats}, interleaved")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "scoring":
            commands = {
                OURS: [sys.executable, "-m", "promptcblue.score", arguments.predictions, "--gold", arguments.gold],
                "official-libraries": _command("plain_scoring", sys.executable, arguments.predictions, arguments.gold),
            }
            _compare(commands, arguments.repeats, tokens=None)
        else:
            _compare_models(arguments, Path(folder))


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    kinds = parser.add_subparsers(dest="what", required=True)
    for name, contenders in CONTENDERS.items():
        kind = kinds.add_parser(name)
        kind.add_argument("--model", default=samples.MODEL, help=f"a model, or a random one of {', '.join(SHAPES)}")
        kind.add_argument("--data", type=Path, default=samples.TRAIN, help="rows with targets")
        kind.add_argument("--rows", type=int, default=32, help="how many to sample")
        kind.add_argument("--seed", type=int, default=0)
        kind.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], help="(default: as promptcblue's)")
        kind.add_argument("--peers", nargs="*", default=[""], help=f"name prefixes, of: {', '.join(contenders)}")
        kind.add_argument("--trl-python", default=sys.executable, help="the Python of TRL's own environment")
    scoring = kinds.add_parser("scoring")
    scoring.add_argument("predictions", help="a structured file")
    scoring.add_argument("gold", help="a structured file")
    return parser.parse_args()


def _compare_models(arguments: argparse.Namespace, folder: Path) -> None:
    rows = _tokenized_rows(arguments)
    is_exact = arguments.what == "generation" and DEVICE.type == "cpu"
    dtype = arguments.dtype or dtype_name(torch.float32 if is_exact else fastest_dtype(DEVICE))
    prompt_tokens, answer_tokens = (sum(map(len, side)) for side in zip(*rows, strict=True))
    print(f"{arguments.model} in {dtype}: {len(rows)} rows, {prompt_tokens} prompt and {answer_tokens} answer tokens")
    commands = {}
    for name, (module, options) in CONTENDERS[arguments.what].items():
        if name == OURS or name.startswith(tuple(arguments.peers)):
            job = folder / f"{name}.json"
            job.write_text(json.dumps(asdict(Job(arguments.model, dtype, rows, options))), encoding="utf-8")
            commands[name] = _command(module, arguments.trl_python if "trl" in module else sys.executable, str(job))
    _compare(commands, arguments.repeats, answer_tokens + (prompt_tokens if arguments.what == "training" else 0))


def _tokenized_rows(arguments: argparse.Namespace) -> list[tuple[list[int], list[int]]]:
    rows = read_rows(arguments.data)
    rows = random.Random(arguments.seed).sample(rows, min(arguments.rows, len(rows)))
    if arguments.model in SHAPES:
        # A token per character is close to a Chinese model's count, and needs no files.
        size = SHAPES[arguments.model]["vocab_size"]
        return [([ord(c) % size for c in row.prompt], [ord(c) % size for c in row.target + "\n"]) for row in rows]
    base = BaseModel.open(arguments.model)
    encoder = ChatEncoder(base, ChatFormat.of(base))
    prompts, answers = encoder.prompts([row.prompt for row in rows]), encoder.answers([row.target for row in rows])
    return list(zip(prompts, answers, strict=True))


def _command(module: str, python: str, *arguments: str) -> list[str]:
    return [python, "-m", f"benchmarks.contenders.{module}", *arguments]


def _compare(commands: dict[str, list[str]], repeats: int, tokens: int | None) -> None:
    """Print a Markdown table. Without a count of tokens, whole processes are timed."""
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name in list(runs):
            started = time.perf_counter()
            done = subprocess.run(commands[name], capture_output=True, text=True, check=False)
            if done.returncode and name == OURS:
                sys.exit(done.stderr)
            if done.returncode:
                print(f"{name} failed with status {done.returncode}: {done.stderr.strip()[-300:]}")
                del runs[name]
                continue
            whole = time.perf_counter() - started
            runs[name].append(
                {"whole": whole} | (json.loads(done.stdout.splitlines()[-1]) if tokens else {"seconds": whole})
            )
    medians = {name: {key: statistics.median(run[key] for run in of) for key in of[0]} for name, of in runs.items()}
    print(
        "| contender | seconds | tokens/s | peak GB | whole process, s | we are faster by |\n|---|---|---|---|---|---|"
    )
    for name, run in medians.items():
        details = f"{tokens / run['seconds']:.0f} | {run['peak_gb']:.1f}" if tokens else " | "
        ratio = run["seconds"] / medians[OURS]["seconds"]
        print(f"| {name} | {run['seconds']:.2f} | {details} | {run['whole']:.2f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
