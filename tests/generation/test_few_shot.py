import pytest

from promptcblue.errors import InputError
from promptcblue.generation import generate
from promptcblue.settings import GenerateSettings
from tests.support import read_lines, row, write_rows

TEXTS = ["头痛怎么办", "头痛吃什么药", "脚肿的原因", "胃炎能喝茶吗", "感冒要多久", "失眠挂什么科"]
POOL = [row("KUAKE-IR", "不相关" if n == 4 else "相关", f"判断：{text}", text=text) for n, text in enumerate(TEXTS)]


@pytest.fixture
def pool(tmp_path):
    return write_rows(tmp_path / "pool.jsonl", POOL)


def test_fixed_demonstrations_are_one_prefix_and_show_every_label(ask, server, pool):
    lines = ask([row("KUAKE-IR", "", name) for name in "甲乙"], shots=2, demonstrations=pool)
    (prefix,) = {prompt[:-1] for prompt in server.prompts}
    assert prefix.count("\n相关\n\n") == prefix.count("\n不相关\n\n") == 1
    assert [line["input"] for line in lines] == ["甲", "乙"]
    assert "pool.jsonl:5" in lines[0]["generation"]["demonstrations"]
    assert "shots:2-fixed" in lines[0]["generated_by"]


@pytest.mark.parametrize("choice", ["fixed", "similar"])
def test_a_row_is_never_its_own_demonstration_in_any_wording(ask, server, pool, choice):
    rows = [*POOL, *(fields | {"input": f"另一种问法：{fields['text']}"} for fields in POOL)]
    ask(rows, shots=5, demonstrations=pool, shot_choice=choice)
    assert all([prompt.count(text) for text in TEXTS] == [1] * 6 for prompt in server.prompts)


def test_the_most_similar_row_stands_next_to_the_question(ask, server, pool):
    ask(POOL[:1], shots=3, demonstrations=pool, shot_choice="similar")
    assert server.prompts[0].endswith("判断：头痛吃什么药\n相关\n\n判断：头痛怎么办")


def test_as_many_are_taken_as_fit_the_context(tiny_model, pool, tmp_path, capsys):
    data = write_rows(tmp_path / "rows", [row("KUAKE-IR", "", "问" * length) for length in (1, 40, 75)])
    options = {"model": str(tiny_model), "data": data, "shots": 4, "max_length": 260, "max_new_tokens": 12}
    lines = read_lines(generate(GenerateSettings(demonstrations=pool, out=tmp_path / "p", **options)))
    assert [len(line["generation"]["demonstrations"]) for line in lines] == [4, 3, 0]
    assert "2 rows get fewer than 4" in capsys.readouterr().err


def test_a_task_without_demonstrations_is_named(ask, pool):
    with pytest.raises(InputError, match="no solved row of MedDG"):
        ask([row("MedDG", "")], shots=1, demonstrations=pool)


def test_the_demonstrations_are_never_overwritten(ask, pool):
    with pytest.raises(InputError, match="also the input"):
        ask(POOL, shots=1, demonstrations=pool, out=pool)
