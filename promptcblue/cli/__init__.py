"""The `promptcblue` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from promptcblue import __version__
from promptcblue.errors import PromptCBLUEError

COMMANDS = {
    "build": "turn a suite's download, or tables of your own, into rows",
    "templates": "list and preview the prompt templates",
    "train": "tune a model on rows and write a run folder",
    "generate": "answer rows with a run or a model",
    "parse": "turn answers into the leaderboard's structured file",
    "score": "score predictions with the official metrics",
    "judge": "rate free-text answers, such as CMB-Clin's, through an endpoint",
    "compare": "say whether files of predictions differ by more than noise",
    "report": "write one HTML page with scores, errors and a browser of rows",
    "experiment": "run a grid of models, methods, sizes and seeds, and compare them",
    "submit": "write the file for the PromptCBLUE, the CBLUE or the CMB leaderboard",
    "export": "merge a LoRA or AdaLoRA run into a standalone model",
    "convert": "turn a Baichuan or ChatGLM checkpoint into one that transformers loads",
    "demo": "tune a small model on the packaged samples, and score it before and after",
}

_EXTRAS = {
    "train": "accelerate datasets filelock google huggingface_hub llguidance peft psutil pyarrow safetensors "
    "sentencepiece tokenizers torch transformers",
    "deepspeed": "deepspeed",
    "quant": "bitsandbytes",
    "wandb": "wandb",
    "modelscope": "modelscope",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in COMMANDS:
        return run_command(argv[0], argv[1:])
    parser = argparse.ArgumentParser(prog="promptcblue", description="Tune and score Chinese LLMs on medical NLP.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(argv)
    parser.print_help()
    return 2


def run_command(name: str, argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit status. Only that command's module is imported."""
    command = importlib.import_module(f"promptcblue.cli.{name}")
    parser = argparse.ArgumentParser(prog=f"promptcblue {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    try:
        command.run(parser.parse_args(argv))
    except (PromptCBLUEError, OSError) as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        if not (
            extra := next(
                (extra for extra, names in _EXTRAS.items() if str(error.name).partition(".")[0] in names.split()), None
            )
        ):
            raise
        return _fail(f"`{name}` needs {error.name}. In the project's folder, run: pip install '.[{extra}]'")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def _fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return 1
