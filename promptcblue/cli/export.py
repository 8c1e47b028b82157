import argparse

from promptcblue.cli.options import add_settings
from promptcblue.settings import ExportSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ExportSettings, out={"required": True})


def run(arguments: argparse.Namespace) -> None:
    settings = ExportSettings(**vars(arguments))
    from promptcblue.modeling.export import export

    export(settings)
