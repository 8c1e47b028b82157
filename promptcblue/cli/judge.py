import argparse
import json
from dataclasses import asdict

from promptcblue.cli.options import add_settings
from promptcblue.cli.score import add_output_arguments
from promptcblue.settings import JudgeSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    needed = {"required": True}
    add_settings(
        parser, JudgeSettings, predictions={"positional": True, "metavar": "PREDICTIONS"}, endpoint=needed, model=needed
    )
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    flags = vars(arguments)
    as_json, form = flags.pop("json"), flags.pop("format")
    settings = JudgeSettings(**flags)
    from promptcblue.judging import judge
    from promptcblue.judging.table import judgement_sheet

    judgement = judge(settings)
    if as_json:
        print(json.dumps(asdict(judgement), indent=2))
    else:
        judgement_sheet(judgement).show(form)
