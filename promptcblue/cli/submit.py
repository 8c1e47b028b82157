import argparse

from promptcblue.cli.options import add_settings
from promptcblue.settings import SubmitSettings
from promptcblue.submission import submit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, SubmitSettings, predictions={"positional": True, "metavar": "PREDICTIONS"})


def run(arguments: argparse.Namespace) -> None:
    submit(SubmitSettings(**vars(arguments)))
