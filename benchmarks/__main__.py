"""Run promptcblue and its peers in turn on the same rows, and print the ratios."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import torch

from benchmarks.job import DEVICE, SHAPES, Job, Rows
from benchmarks.lineup import CONTENDERS, OURS
from promptcblue import samples
from promptcblue.modeling.chat import ChatEncoder, ChatFormat
from promptcblue.modeling.device import dtype_name, fastest_dtype
from promptcblue.modeling.loading import BaseModel
from promptcblue.row_sources import read_rows

_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31), "MALLOC_MMAP_THRESHOLD_": str(2**27)}
"""promptcblue tells glibc this itself. Tuned peers get it too."""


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
        kind.add_argument("--peers", nargs="*", default=["trl-batch-1", "swift-batch-1", "generate"], help=f"name prefixes, of: {', '.join(contenders)}")
        for peer in ("trl", "swift"):
            kind.add_argument(f"--{peer}-python", default=sys.executable, help="the Python of its own environment")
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
    for name, contender in CONTENDERS[arguments.what].items():
        if name == OURS or name.startswith(tuple(arguments.peers)):
            job, file = Job(arguments.model, dtype, rows, contender.options, contender.attention), folder / name
            file.write_text(json.dumps(asdict(job)), encoding="utf-8")
            python = getattr(arguments, f"{name.partition('-')[0]}_python", sys.executable)
            commands[name] = _command(contender.module, python, str(file))
    _compare(commands, arguments.repeats, answer_tokens + (prompt_tokens if arguments.what == "training" else 0))


def _tokenized_rows(arguments: argparse.Namespace) -> Rows:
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
            is_tuned = tokens and name != OURS and not name.endswith("defaults")
            environment = os.environ | (_KEEP_FREED_MEMORY if is_tuned else {})
            done = subprocess.run(commands[name], capture_output=True, text=True, check=False, env=environment)
            if done.returncode and name == OURS:
                sys.exit(done.stderr)
            if done.returncode:
                print(f"{name} failed with status {done.returncode}: {done.stderr.strip()[-900:]}")
                del runs[name]
                continue
            whole = time.perf_counter() - started
            runs[name].append(
                {"whole": whole} | (json.loads(done.stdout.splitlines()[-1]) if tokens else {"seconds": whole})
            )
    _print_table(runs, tokens)


def _print_table(runs: dict[str, list[dict[str, float]]], tokens: int | None) -> None:
    print("| contender | seconds | tokens/s | peak GB | start-up, s | we are faster by | least to most |")
    print("|---" * 7 + "|")
    for name, own in runs.items():
        run = {key: statistics.median(each[key] for each in own) for key in own[0]}
        ratios = [theirs["seconds"] / ours["seconds"] for theirs, ours in zip(own, runs[OURS], strict=True)]
        details = " | | "
        if tokens:
            details = f"{tokens / run['seconds']:.0f} | {run['peak_gb']:.1f} | {run['whole'] - run['seconds']:.0f}"
        spread = f"{statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {run['seconds']:.2f} | {details} | {spread} |")


if __name__ == "__main__":
    main()
