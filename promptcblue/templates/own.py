"""A user's own task and templates."""

from pathlib import Path

from promptcblue.errors import InputError
from promptcblue.files.reading import read_toml
from promptcblue.tasks import Task, find_task
from promptcblue.tasks.own import define_task
from promptcblue.templates import Template, make_pool, read_pools, slots_in


def open_task(name: str | None, templates: Path | None) -> tuple[Task | None, dict[Task, list[Template]]]:
    """The task that `--task` names or defines, and the pools that take the place of built-in ones."""
    task, pools = None, {}
    if name and name.lower().endswith(".toml"):
        fields = read_toml(Path(name))
        texts = fields.pop("templates", None)
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise InputError(f'{name}: a task needs templates. Add a line such as templates = ["请回答：{{text}}"].')
        # Every template must show each input that any of them shows.
        used = {"text"}.union(*map(slots_in, texts))
        inputs = [slot for slot in ("text", "text2", "findings") if slot in used]
        task = define_task({"name": Path(name).stem, "inputs": inputs} | fields, name)
        pools[task] = make_pool(texts, task, name)
    elif name:
        task = find_task(name, "The command")
    return task, pools | (read_pools(templates, task) if templates else {})
