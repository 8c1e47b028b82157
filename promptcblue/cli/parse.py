import argparse
from pathlib import Path

from promptcblue.errors import listing
from promptcblue.files.writing import check_output, to_json, write_keeping_earlier
from promptcblue.scoring import parse_file
from promptcblue.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="rows whose answers are in `prediction`, or else in `target`")
    parser.add_argument("--out", type=Path, default=Path("results.json"), help="(default: results.json)")


def run(arguments: argparse.Namespace) -> None:
    parsed, out = parse_file(arguments.file), arguments.out
    check_output(out, arguments.file)
    write_keeping_earlier(out, to_json(parsed.results, indent=2))
    say(f"Wrote {sum(map(len, parsed.results.values())):,} answers to {out}.")
    if parsed.unparsed:
        say(
            f"{len(parsed.unparsed):,} could not be read and are blank. The official rules score a blank label as "
            f"the task's default one:{listing(parsed.unparsed)}"
        )
