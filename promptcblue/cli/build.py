import argparse

from promptcblue.cli.options import add_settings
from promptcblue.settings import BuildSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several = {"nargs": "+", "action": "extend"}
    add_settings(
        parser,
        BuildSettings,
        sources={"positional": True, "nargs": "+", "metavar": "SOURCE"},
        out={"required": True},
        columns=several | {"type": column, "metavar": "FIELD=NAME"},
        split={"nargs": "+", "type": float, "metavar": "SHARE"},
        cap=several | {"type": cap, "metavar": "[TASK=]N"},
        dev_cap=several | {"type": cap, "metavar": "[TASK=]N"},
    )


def run(arguments: argparse.Namespace) -> None:
    given = vars(arguments)
    given.update((name, dict(given.get(name, ()))) for name in ("columns", "cap", "dev_cap"))
    settings = BuildSettings(**given)
    from promptcblue.building import build
    from promptcblue.report.build_summary import print_summary

    print_summary(build(settings), settings.out)


def column(text: str) -> tuple[str, str]:
    field, name = text.split("=", maxsplit=1)
    return field, name


def cap(text: str) -> tuple[str, int]:
    task, _, count = text.rpartition("=")
    return task, int(count)
