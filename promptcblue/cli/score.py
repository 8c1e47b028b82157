import argparse
import json
from pathlib import Path

from promptcblue.report.table import print_scores
from promptcblue.scoring import score_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, help="rows with answers, or a structured file")
    parser.add_argument("--gold", type=Path, help="rows or a structured file (default: the predictions' `target`)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--details", action="store_true", help="add precision, recall, accuracy and ROUGE-1/2")


def run(arguments: argparse.Namespace) -> None:
    scores = score_files(arguments.predictions, arguments.gold, details=arguments.details)
    if arguments.json:
        print(json.dumps(scores.as_dict(), indent=2))
    else:
        print_scores(scores, arguments.details)
