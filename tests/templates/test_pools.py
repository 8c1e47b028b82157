import difflib
import itertools
import json

import pytest

from promptcblue.cli import main
from promptcblue.errors import InputError
from promptcblue.tasks import all_tasks, tasks_by_name
from promptcblue.templates import built_in_pool, make_pool, read_pools, split_reserved
from tests.support import build_rows, of_task


@pytest.mark.parametrize("task", all_tasks(), ids=lambda task: task.name)
def test_each_pool_has_really_different_templates(task):
    pool = built_in_pool(task)
    wordings = ["".join(template.wording) for template in pool]
    assert len(pool) >= (12 if task.suite.name == "promptcblue" else 4)
    assert max(difflib.SequenceMatcher(None, a, b).ratio() for a, b in itertools.combinations(wordings, 2)) < 0.8
    assert max(map(len, wordings)) > (4 if task.suite.name == "promptcblue" else 1.5) * min(map(len, wordings))
    assert any(len(template.wording[0]) < 8 for template in pool)
    assert all(any(template.shares_prefix(task) for template in part) for part in split_reserved(pool))


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("CHIP-STS", "{text}对吗", "never shows text2"),
        ("CMeEE-V2", "[INPUT_TEXT]有哪些实体", "never shows choices"),
        ("CHIP-MDCFNPC", "{text}{choices}", "never shows findings"),
        ("MedDG", "{txet}", "Did you mean text"),
    ],
)
def test_a_template_that_hides_an_input_is_refused(task, text, message):
    with pytest.raises(InputError, match=f"mine: template 1 of {task} .*{message}"):
        make_pool([text], tasks_by_name()[task], "mine")


def test_text_that_looks_like_a_slot_stays_text():
    (template,) = make_pool(['{text}|{text2}|{"a": 1}'], tasks_by_name()["CHIP-STS"], "")
    assert (
        template.fill({"text": "{text2}\\1", "text2": "[INPUT_TEXT]{text}"}) == '{text2}\\1|[INPUT_TEXT]{text}|{"a": 1}'
    )


def test_a_pool_in_the_official_format_sets_the_wording_of_the_labels(download, tmp_path):
    pool = tmp_path / "pool.json"
    pool.write_text(json.dumps({"CHIP-STS": ["[INPUT_TEXT_1]\\n[INPUT_TEXT_2]\\n{甲}相同，不同？"]}))
    (row,) = of_task(build_rows(tmp_path / "out", download, templates=pool)[1]["dev"], "CHIP-STS")
    assert (row["input"], row["target"], row["gold"]) == ("头疼咋办\n头痛怎么办\n{甲}相同，不同？", "相同", "是的")


def test_the_official_pools_are_accepted(reference):
    for name, count in (("templates.json", 91), ("templates_augment.json", 352)):
        assert sum(map(len, read_pools(reference / "toy" / name).values())) == count


def test_the_command_lists_and_previews(capsys):
    assert main(["templates"]) == 0
    assert "CHIP-MDCFNPC" in capsys.readouterr().out
    assert main(["templates", "KUAKE-QIC", "--text", "拔牙多少钱"]) == 0
    preview = capsys.readouterr().out
    assert (preview.count("拔牙多少钱"), preview.count("reserved")) == (12, 3)
