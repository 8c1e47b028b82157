"""Which split a table's example goes to."""

import random
import re

from promptcblue.errors import InputError, suggest
from promptcblue.grouping import linked
from promptcblue.sources.example import SPLITS, Example

_SPLIT_NAMES = {
    "train": "train 训练 训练集",
    "dev": "dev val valid validation 验证 验证集",
    "test": "test 测试 测试集",
}
_SPLIT_OF = {name: split for split, names in _SPLIT_NAMES.items() for name in names.split()}


def split_named(name: str) -> str | None:
    """The split that a suite's file is named after."""
    return (_SPLIT_OF | {"training": "train", "devel": "dev", "development": "dev"}).get(name.lower())


def split_in_cell(cell: object, origin: str) -> str | None:
    name = str(cell).lower()
    if name and name not in _SPLIT_OF:
        raise InputError(f"{origin}: {name!r} is not a split. {suggest(name, SPLITS)}")
    return _SPLIT_OF.get(name)


def split_in_name(name: str) -> str | None:
    """The split that a file's or a sheet's name states, as `ward_dev` and 门诊测试集 do."""
    words = re.split(r"[\W\d_]+|(训练集|验证集|测试集)", name.lower())
    return next((_SPLIT_OF[word] for word in reversed(words) if word in _SPLIT_OF), None)


def divide(examples: list[Example], shares: tuple[float, ...], rng: random.Random) -> list[tuple[str, Example]]:
    """Give out whole groups, each to the split that is furthest below its share."""
    groups = _groups(examples)
    rng.shuffle(groups)
    wanted = {split: share for split, share in zip(SPLITS, shares, strict=False) if share}
    sizes = dict.fromkeys(wanted, 0)
    split_of: dict[int, str] = {}
    for group in groups:
        split = min(wanted, key=lambda split: sizes[split] / wanted[split])
        sizes[split] += len(group)
        split_of |= dict.fromkeys(group, split)
    return [(split_of[index], example) for index, example in enumerate(examples)]


def _groups(examples: list[Example]) -> list[list[int]]:
    """Examples of one document belong together, and so do equal ones of two documents."""
    groups: dict[int, list[int]] = {}
    for index, group in enumerate(linked([(example.source_id, (example.text,)) for example in examples])):
        groups.setdefault(group, []).append(index)
    return list(groups.values())
