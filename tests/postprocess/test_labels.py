import pytest

from promptcblue.postprocess import Question
from promptcblue.tasks import tasks_by_name
from tests.support import parse

LONG_FORMS = [
    "已有症状疾病或者假设未来可能发生的疾病等",
    "未患有症状疾病",
    "没有回答、不知道、回答不明确或者模棱两可不好推断",
    "无实际意义的不标注或者和病人当前的状态独立不标注",
]


@pytest.mark.parametrize(
    ("task", "text", "label"),
    [
        ("KUAKE-IR", "相关\n", "相关"),
        ("KUAKE-IR", "**不相关**。", "不相关"),
        ("KUAKE-IR", "答：不相关", "不相关"),
        ("KUAKE-IR", "相关\n相关\n相关", "相关"),
        ("KUAKE-IR", "这段回答与搜索并不相关。", "不相关"),
        ("KUAKE-IR", "两者是相关的。", "相关"),
        ("KUAKE-IR", "不相关，虽然它提到了相关药物。", "不相关"),
        ("KUAKE-IR", "<think>也许相关</think>\n不相关", "不相关"),
        ("KUAKE-IR", "也许相关。</think>不相关", "不相关"),
        ("KUAKE-IR", "两者是否相关？不相关。", "不相关"),
        ("KUAKE-QIC", "- 医疗费用", "医疗费用"),
        ("KUAKE-QIC", "B. 医疗费用", "医疗费用"),
        ("KUAKE-QIC", "用户想问的属于“就医建议”。它没有涉及治疗方案。", "就医建议"),
        ("KUAKE-QIC", "不是治疗方案，而是注意事项。", "注意事项"),
        ("KUAKE-QIC", "乍看属于病因分析。因此答案是：病情诊断。", "病情诊断"),
        ("KUAKE-QTR", "部分匹配，因为两句并非完全匹配。", "部分匹配"),
        ("KUAKE-QTR", "完全不匹配", "完全不匹配或者没有参考价值"),
        ("CHIP-CTC", "体征（医生检测）", "体征(医生检测）"),
        ("CHIP-CTC", "这条标准属于疾病分期。", "疾病分期"),
        ("CHIP-CTC", "非上述类型", "非上述类型"),
        ("CHIP-STS", "相同", "是的"),
        ("CHIP-STS", "不相同", "不是"),
        ("CHIP-STS", "否。", "不是"),
        ("CHIP-STS", "不是，两句话的意思不同。", "不是"),
        ("CHIP-STS", "两句话的意思不一样。", "不是"),
        ("KUAKE-IR", "不相关：回答没有谈到用药。", "不相关"),
        ("KUAKE-QIC", "这个搜索的意图：治疗方案\n- 病情诊断：不符合", "治疗方案"),
        ("KUAKE-QIC", "意图是治疗方案。\n- 病情诊断：用户没有问到。", "治疗方案"),
        ("KUAKE-QIC", "“吃药没效果怎么办”这个问题属于治疗方案。", "治疗方案"),
        ("KUAKE-QIC", "不是治疗方案而是注意事项", "注意事项"),
        ("KUAKE-QTR", "完全匹配：否\n部分匹配：是", "部分匹配"),
    ],
)
def test_a_clear_label_is_read(task, text, label):
    assert parse(task, text) == label


@pytest.mark.parametrize(
    ("task", "text"),
    [
        ("KUAKE-IR", " "),
        ("KUAKE-IR", "相关，不相关"),
        ("KUAKE-IR", "相关或不相关"),
        ("KUAKE-IR", "相关\n不相关"),
        ("KUAKE-IR", "不太相关"),
        ("KUAKE-IR", "两者不是很相关。"),
        ("KUAKE-IR", "我不认为这两段文字之间是相关的。"),
        ("KUAKE-IR", "无法判断两者是否相关。"),
        ("KUAKE-IR", "请咨询相关医生。"),
        ("KUAKE-IR", "<think>应该是相关"),
        ("KUAKE-QIC", "可能是治疗方案，也可能是注意事项。"),
        ("KUAKE-QIC", "这不属于治疗方案。"),
        ("KUAKE-QIC", "用药咨询"),
        ("KUAKE-QTR", "不完全匹配"),
        ("KUAKE-QQR", "前者是后者的语义子集"),
        ("CHIP-STS", "不完全相同"),
        ("CHIP-STS", "是的，它们的意思不同。"),
        ("CHIP-STS", "这是两个问题"),
        ("KUAKE-IR", "相关：否"),
        ("KUAKE-IR", "没什么相关"),
        ("KUAKE-IR", "两者缺乏相关。"),
        ("KUAKE-IR", "没有任何直接或者间接的相关。"),
        ("KUAKE-IR", "看似相关，实则答非所问。"),
        ("CHIP-STS", "这两句话语义不是完全相同的"),
        ("CHIP-STS", "两句话意思一致，只是表达方式不同。"),
        ("CHIP-STS", "主题相同，但问的内容有区别。"),
        ("CHIP-STS", "不，我无法判断。"),
        ("KUAKE-QTR", "未能完全匹配"),
        ("KUAKE-QTR", "未达到完全匹配"),
        ("KUAKE-QIC", "不属于治疗方案或病情诊断"),
        ("KUAKE-QIC", "不属于“治疗方案”、“病情诊断”。"),
        ("KUAKE-QIC", "治疗方案和病情诊断都不符合。"),
    ],
)
def test_a_label_is_never_guessed(task, text):
    assert parse(task, text) is None


def test_a_rows_own_choices_are_labels_too():
    assert parse("KUAKE-QIC", "应为用药咨询。", choices=["用药咨询", "治疗方案"]) == "用药咨询"


@pytest.mark.parametrize("written", ["疾病描述", "疾病表述"])
@pytest.mark.parametrize("offered", ["疾病描述", "疾病表述"])
def test_a_label_takes_the_spelling_of_the_rows_edition(written, offered):
    assert parse("KUAKE-QIC", written, choices=["治疗方案", offered]) == offered
    assert parse("KUAKE-QIC", written, prompt=f"选项：治疗方案，{offered}") == offered
    assert parse("KUAKE-QIC", written, choices=["疾病描述", "疾病表述"]) == written


@pytest.mark.parametrize("offered", [LONG_FORMS, ["阳性", "阴性", "其他", "不标注"]])
def test_an_attribute_takes_the_spelling_of_the_rows_edition(offered):
    text = f"咳嗽：阳性\n发热：{LONG_FORMS[2]}"
    expected = [{"entity": "咳嗽", "attr": offered[0]}, {"entity": "发热", "attr": offered[2]}]
    assert parse("CHIP-MDCFNPC", text, choices=offered) == expected
    assert parse("CHIP-MDCFNPC", text, prompt="阴阳性选项：" + "，".join(offered)) == expected


def test_a_label_is_rendered_as_the_prompt_offers_it():
    shape = tasks_by_name()["CHIP-STS"].shape
    assert shape.render("不是", Question("选项：相同，不同")) == "不同"
    assert shape.render("不是", Question("选项：是的，不是", ("相同", "不同"))) == "不是"
