import pytest
from sklearn.metrics import f1_score

from promptcblue import samples
from promptcblue.analysis.breakdown import by_label, by_length, by_template, confusion
from promptcblue.analysis.misses import misses_of
from promptcblue.cli import main
from promptcblue.scoring.grading import Graded
from tests.support import answered, read_lines, row, write_rows

NER = row("CMeEE-V2", "疾病实体：急性胃炎\n药物实体：", "急性胃炎伴腹痛", answer_choices=["疾病", "药物"])
QIC = row("KUAKE-QIC", "治疗方案", answer_choices=["治疗方案", "医疗费用"])
PAIR = "具有{}关系的头尾实体对如下：头实体为胃炎，尾实体为{}。"
TRIPLES = row("CMeIE", PAIR.format("病因", "饮酒"), "胃炎因长期饮酒", answer_choices=["病因", "预防"])
EVENT = "主体词：疼痛；发生状态：{}；描述词：；解剖部位：腹"
REPORT = row("IMCS-V2-MRG", "主诉：咳嗽\n诊断：感冒\n建议：休息")


@pytest.fixture
def graded(tmp_path):
    return lambda *rows: next(iter(Graded.read(write_rows(tmp_path / "p", rows)).tasks.values()))


@pytest.mark.parametrize(
    ("fields", "prediction", "kinds"),
    [
        (NER, "疾病实体：", ["omitted"]),
        (NER, "疾病实体：急性胃炎，腹痛", ["spurious"]),
        (NER, "疾病实体：胃炎", ["boundary"]),
        (NER, "疾病实体：胃炎伴", ["boundary"]),
        (NER, "药物实体：急性胃炎", ["wrong_type"]),
        (NER, "疾病实体：感冒", ["not_in_source", "omitted"]),
        (NER, "请咨询医生吧", ["unparsed"]),
        (NER | {"cut_off": True}, "疾病实体：", ["cut_off"]),
        (QIC, "医疗费用", ["wrong_type"]),
        (QIC, "就医建议", ["off_list"]),
        (QIC, "美容咨询", ["off_list"]),
        (QIC | {"target": "非上述类型"}, "医疗费用", ["missed_not_in_list"]),
        (TRIPLES, PAIR.format("预防", "饮酒"), ["wrong_type"]),
        (TRIPLES, PAIR.format("病因", "长期饮酒"), ["boundary"]),
        (TRIPLES, PAIR.format("化疗", "饮酒"), ["off_list", "omitted"]),
        (row("CHIP-CDEE", EVENT.format("否定"), "腹无疼痛"), EVENT.format(""), ["wrong_type"]),
        (row("CHIP-CDN", "胃炎", answer_choices=["胃炎", "慢性胃炎"]), "慢性胃炎", ["spurious", "omitted"]),
        (REPORT, "主诉：发烧", ["missing_section"] * 2),
    ],
)
def test_each_kind(graded, fields, prediction, kinds):
    assert misses_of(graded(fields | {"prediction": prediction})) == [kinds]


def test_gold_has_no_miss_and_another_rows_answer_has_one(tmp_path):
    rows = read_lines(samples.TRAIN)
    for task in Graded.read(write_rows(tmp_path / "p", answered(rows))).tasks.values():
        assert not any(misses_of(task))
    rows.sort(key=lambda fields: fields["task_dataset"])
    shifted = [fields | {"prediction": other["target"]} for fields, other in zip(rows[1:], rows, strict=False)]
    for task in Graded.read(write_rows(tmp_path / "q", shifted)).tasks.values():
        if task.task.metric != "rouge_l":
            assert [bool(kinds) for kinds in misses_of(task)] == [gold != answer for gold, answer in task.pairs]


def test_scores_in_parts(graded):
    gold, answers = ["治疗方案"] * 3 + ["医疗费用"] * 2, ["治疗方案", "医疗费用", "医疗费用", "医疗费用", "嗯"]
    rows = [
        QIC | {"target": target, "prediction": answer, "input": "问" * 60 * n, "built": {"template": str(n % 2)}}
        for n, (target, answer) in enumerate(zip(gold, answers, strict=True), start=1)
    ]
    task = graded(*rows)
    expected = 100 * f1_score(gold, answers, labels=["治疗方案", "医疗费用"], average=None)
    assert [part.score for part in by_label(task)] == pytest.approx(expected)
    assert [part[:2] for part in by_length(task)] == [("0–99", 1), ("100–199", 2), ("200–399", 2)]
    assert by_template(task)[0] == ("0", 2, pytest.approx(100 * f1_score(gold[1::2], answers[1::2], average="macro")))
    assert confusion(task)[1]["医疗费用", "(other)"] == 1


def test_the_command_counts_errors_and_gives_parts(tmp_path, capsys):
    file = str(write_rows(tmp_path / "p", [NER | {"prediction": "疾病实体：急性胃炎，腹痛"}]))
    assert main(["score", file, "--errors", "--format", "csv"]) == main(["score", file, "--by", "label"]) == 0
    shown = capsys.readouterr().out
    assert shown.startswith("Task,Spurious item\nCMeEE-V2,1\nAll,1\n")
    assert "66.67" in shown


def test_an_unread_row_of_a_group_is_no_omission(graded):
    groups = [{"built": {"group": {"example": 1, "number": n, "of": 2}}} for n in (1, 2)]
    other = TRIPLES | {"target": PAIR.format("预防", "饮酒")}
    rows = [TRIPLES | groups[0] | {"prediction": "%%%"}, other | groups[1] | {"prediction": other["target"]}]
    assert misses_of(graded(*rows)) == [["unparsed"]]
