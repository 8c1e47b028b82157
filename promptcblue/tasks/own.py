"""Tasks that users define, in a TOML file and then in each of their rows."""

import inspect
import json
from typing import Any, get_args, get_origin

from promptcblue.errors import InputError, suggest
from promptcblue.postprocess import SHAPES
from promptcblue.postprocess.label import Label
from promptcblue.tasks import Task, all_tasks, tasks_by_name
from promptcblue.tasks.suites import HOME

_KINDS: dict[str, Any] = {
    **dict.fromkeys(("name", "shape", "metric", "task_type", "not_in_list", "default"), str),
    **dict.fromkeys(("lead_in", "nothing", "item_type", "asks_for_one"), str),
    **dict.fromkeys(("labels", "inputs", "sections", "single_fields", "list_fields"), list[str]),
    **dict.fromkeys(("synonyms", "unmarked"), dict[str, list[str]]),
    "codes": dict[str, str],
    **dict.fromkeys(("group_size", "highest"), int),
    "several": bool,
}
_EXAMPLES = {
    "str": '"text"',
    "list": '["a", "b"]',
    "dict": 'a table such as { "a" = … }',
    "int": "a number above 0",
    "bool": "true or false",
}
_LABEL_METRICS = ("macro_f1", "weighted_f1", "accuracy", "relation_f1")
_defined: dict[str, Task] = {}


def define_task(entry: Any, origin: str) -> Task:
    """Check a definition and make its task. Equal definitions give the same object, so their rows are one task."""
    key = json.dumps(entry, default=str)
    if key not in _defined:
        completed = _completed(entry, origin)
        task = Task.of(completed | {"definition": completed})
        _defined[key] = _defined.setdefault(json.dumps(completed), task)
    return _defined[key]


def _completed(entry: Any, origin: str) -> dict[str, Any]:
    """The definition with every default written out, so that stored rows do not depend on later defaults."""
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise InputError(f"{origin}: a task definition is a table with a name. Build the rows again.")
    if (built_in := tasks_by_name().get(entry["name"])) and built_in.suite.name == HOME:
        raise InputError(f'{origin}: {entry["name"]} is a built-in task. Give yours another name = "…".')
    shape = str(entry.get("shape", ""))
    if shape not in SHAPES:
        raise InputError(f"{origin}: the shape {shape!r} is unknown. {suggest(shape, SHAPES)}")
    shape_keys = set(inspect.signature(SHAPES[shape]).parameters)
    allowed = {"name", "shape", "metric", "task_type", "inputs"} | shape_keys - {"vocabulary"}
    if "vocabulary" in shape_keys:
        allowed |= {"labels", "synonyms", "codes"}
    allowed |= {"not_in_list"} if shape == "label" else {"group_size"} if SHAPES[shape].has_line_per_label else set()
    for key, value in entry.items():
        if key not in allowed:
            raise InputError(f"{origin}: a task of shape {shape} has no {key!r}. {suggest(key, sorted(allowed))}")
        if not _is_of_kind(value, _KINDS[key]):
            raise InputError(f"{origin}: {key} has the wrong form. Write it as {_EXAMPLES[_KINDS[key].__name__]}.")
    model = next(task for task in all_tasks() if task.shape_fields["shape"] == shape)
    wording = {key: model.shape_fields[key] for key in sorted(shape_keys - {"vocabulary", "default", "unmarked"})}
    completed = {"metric": model.metric, "task_type": model.task_type, **wording, **entry}
    metrics = _LABEL_METRICS if issubclass(SHAPES[shape], Label) else (model.metric,)
    if completed["metric"] not in metrics:
        raise InputError(
            f"{origin}: the shape {shape} cannot be scored by {completed['metric']}. Use {' or '.join(metrics)}."
        )
    if "labels" in allowed:
        _check_labels(completed, origin)
    return completed


def _check_labels(entry: dict[str, Any], origin: str) -> None:
    labels = entry.get("labels", [])
    if not labels or len(set(labels)) < len(labels) or any(label != label.strip() for label in labels):
        raise InputError(f'{origin}: list each label once, without spaces around it, as in labels = ["轻", "重"].')
    named = [
        entry.get("not_in_list"),
        entry.get("default"),
        *entry.get("synonyms", {}),
        *entry.get("codes", {}).values(),
    ]
    if unknown := next((label for label in named if label and label not in labels), None):
        raise InputError(f"{origin}: {unknown!r} is not in labels. {suggest(unknown, labels)}")


def _is_of_kind(value: Any, kind: Any) -> bool:
    if get_origin(kind) is list:
        return isinstance(value, list) and all(_is_of_kind(each, str) for each in value)
    if get_origin(kind) is dict:
        return isinstance(value, dict) and all(_is_of_kind(each, get_args(kind)[1]) for each in value.values())
    return type(value) is kind and (value > 0 if kind is int else value != "")
