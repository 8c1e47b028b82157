from promptcblue.modeling.trimming import shorten

DIALOGUE = "请判断症状。\n对话历史：\n患者：头痛\n还恶心\n医生：多久了\n当前对话：\n患者：三天\n选项：有，无\n答："


def within(characters):
    return lambda text: len(text) <= characters


def test_the_oldest_turns_go_first_and_no_more_than_needed():
    assert shorten(DIALOGUE, [], within(len(DIALOGUE))) == DIALOGUE
    without_first = DIALOGUE.replace("患者：头痛\n还恶心\n", "")
    assert shorten(DIALOGUE, [], within(len(DIALOGUE) - 1)) == without_first
    assert shorten(DIALOGUE, [], within(len(without_first) - 1)) == without_first.replace("医生：多久了\n", "")


def test_the_instruction_and_the_last_turn_are_never_dropped():
    assert shorten(DIALOGUE, [], within(30)) is None


def test_plain_text_loses_its_middle_even_when_the_instruction_is_longer():
    instruction, choices = "说明：" + "请仔细阅读。" * 100, ["甲" * 300, "乙" * 300]
    prompt = "\n".join(["找出实体：" + "文" * 400 + "有哪些？", "，".join(choices), instruction])
    first, *rest = shorten(prompt, choices, within(len(prompt) - 200)).split("\n")
    assert first == "找出实体：" + "文" * 99 + "…" + "文" * 100 + "有哪些？"
    assert rest == ["，".join(choices), instruction]
