"""Rows and commands for the tests. The rows are model-written."""

import json
import subprocess
import sys
from pathlib import Path

from promptcblue.building import build
from promptcblue.postprocess import Question
from promptcblue.settings import BuildSettings
from promptcblue.tasks import tasks_by_name

ROOT = Path(__file__).parent.parent


def row(task, target, prompt="请判断。", **fields):
    return {"input": prompt, "target": target, "task_dataset": task, **fields}


FEW_ROWS = [
    row("KUAKE-IR", "相关", "头痛怎么办？先休息。"),
    row("KUAKE-IR", "不相关", "脚肿吃什么？多刷牙。"),
    row("CHIP-CDN", "胃炎", "胃发炎\n选项：胃炎，肠炎", answer_choices=["胃炎", "肠炎"]),
    row("IMCS-V2-NER", "症状实体：咳嗽", "孩子咳嗽", answer_choices=["症状"]),
    row("MedDG", "多久了？", "患者：发烧"),
]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(fields, ensure_ascii=False) + "\n" for fields in rows), encoding="utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def parse(task, text, prompt="", choices=()):
    return tasks_by_name()[task].shape.parse(text, Question(prompt, tuple(choices)))


def run_python(*arguments, cwd, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def build_rows(out, *sources, **options):
    """The summary and the rows of each split."""
    summary = build(BuildSettings(sources=list(sources), out=out, **options))
    return summary, {split: read_lines(out / f"{split}.jsonl") for split in ("train", "dev", "test")}


def of_task(rows, name):
    return [fields for fields in rows if fields["task_dataset"] == name]


def answered(rows):
    return [fields | {"prediction": fields["target"]} for fields in rows]
