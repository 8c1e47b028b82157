import argparse
import shlex
from pathlib import Path
from typing import Any

from promptcblue import samples
from promptcblue.cli.options import add_settings, read_recipe
from promptcblue.errors import InputError
from promptcblue.settings import TrainSettings
from promptcblue.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="PATH", help="a YAML recipe of these settings; flags win")
    add_settings(parser, TrainSettings)


def run(arguments: argparse.Namespace) -> None:
    flags = vars(arguments)
    recipe = flags.pop("config")
    settings = make_settings((read_recipe(recipe, TrainSettings) if recipe else {}) | flags)
    from promptcblue.training import train

    folder = train(settings)
    say(f"Next: promptcblue generate --run {shlex.quote(str(folder))}")


def make_settings(given: dict[str, Any]) -> TrainSettings:
    """Fill in the packaged samples and their small model, but never that model for the user's own data."""
    if "model" not in given:
        if given.keys() & {"train", "dev"}:
            raise InputError(
                "With your own data, name a model that knows Chinese, such as --model Qwen/Qwen2.5-7B-Instruct "
                "(or Qwen/Qwen2.5-0.5B-Instruct on a small machine), or a recipe with --config."
            )
        say(f"No --model given: using {samples.MODEL}, which is small and knows little Chinese.")
        given = samples.RECIPE | given
    if "train" not in given:
        say("No --train given: using the packaged, model-written samples.")
        given = {"train": samples.TRAIN, "dev": samples.DEV} | given
    return TrainSettings(**given)
