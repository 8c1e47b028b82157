import argparse

from promptcblue.cli.options import add_settings
from promptcblue.settings import BuildSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(
        parser,
        BuildSettings,
        sources={"positional": True, "nargs": "+", "metavar": "SOURCE"},
        out={"required": True},
        split={"nargs": "+", "type": float, "metavar": "SHARE"},
    )


def run(arguments: argparse.Namespace) -> None:
    settings = BuildSettings(**vars(arguments))
    from promptcblue.building import build
    from promptcblue.report.build_summary import print_summary

    print_summary(build(settings), settings.out)
