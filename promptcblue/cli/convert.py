import argparse
from pathlib import Path

from promptcblue.terminal import say

_FAMILIES = ("baichuan", "baichuan2", "chatglm2", "chatglm3")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a Baichuan 1/2 or ChatGLM2/3 checkpoint: a folder or a hub name")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a folder that does not exist yet")
    parser.add_argument("--family", choices=_FAMILIES, help="(default: read from the checkpoint)")
    parser.add_argument(
        "--chat",
        action=argparse.BooleanOptionalAction,
        help="write the family's chat template, or none, as for a base model (default: read from the checkpoint)",
    )


def run(arguments: argparse.Namespace) -> None:
    from promptcblue.converting import convert

    out = convert(arguments.source, arguments.out, family=arguments.family, chat=arguments.chat)
    say(f"Wrote {out}. Use it with --model {out}")
