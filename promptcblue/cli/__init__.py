"""The `promptcblue` command. Each subcommand is a module with `add_arguments` and `run`."""

import importlib
import sys
from collections.abc import Sequence

from promptcblue import __version__
from promptcblue.cli.endings import status_of
from promptcblue.cli.parser import Parser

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


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in COMMANDS:
        return run_command(argv[0], argv[1:])
    parser = Parser(prog="promptcblue", description="Tune and score Chinese LLMs on medical NLP.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(argv)
    parser.print_help()
    return 2


def run_command(name: str, argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit status. Only that command's module is imported."""

    def run() -> None:
        command = importlib.import_module(f"promptcblue.cli.{name}")
        parser = Parser(prog=f"promptcblue {name}", description=COMMANDS[name], allow_abbrev=False)
        command.add_arguments(parser)
        command.run(parser.parse_args(argv))

    return status_of(run)
