import argparse

from promptcblue.cli.options import add_settings
from promptcblue.settings import GenerateSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, GenerateSettings)


def run(arguments: argparse.Namespace) -> None:
    settings = GenerateSettings(**vars(arguments))
    from promptcblue.generation import generate

    generate(settings)
