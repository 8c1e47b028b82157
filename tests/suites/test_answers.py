"""How the answers of CMB, CMedMRC and BLUE are read. The texts are model-written."""

import pytest

from tests.support import parse

EXAM = "（多项选择题）该用什么\nA. 维生素A\nB. B超\nC. 补充维生素D和铁\nD. CT\nE. 观察"


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        *(
            (text, "ABD")
            for text in ("A、B、D", "DBA", "a, b, d", "ＡＢＤ。", "A B D", "**A**和**B**和**D**", "(A)(B)(D)")
        ),
        *((text, "ABD") for text in ("答案是A，B，D三项", "正确答案：\n- A\n- B\n- D", "A. 维生素A\nB. B超\nD. CT")),
        ("A项不合适，B超看不清，D有辐射。所以答案是C。", "C"),
        ("答案是C。解析：A项错误，B项也不对，不应选D。", "C"),
        ("起初以为答案是A，细想不对。最终答案：E", "E"),
        ("A、B都不对，故选C，D项错误", "C"),
        ("选C，A、B项错误", "C"),
        ("不选A，选B", "B"),
        ("答案不是A，正确答案应该是 C 和 E", "CE"),
        ("【答案】C\n【解析】A. 维生素A无效", "C"),
        ("答案：C\nA. 维生素A，错误\nB. B超，错误", "C"),
        ("A. 维生素A：错误\nB. B超：错误\n综上，本题应选择E选项。", "E"),
        ("C. 补充维生素D和铁", "C"),
        ("C.补铁", "C"),
        ("B超", "B"),
        ("A太慢，D太贵。\nB", "B"),
        ("B。因为A无效。", "B"),
        ("排除A后，选项E是正确答案", "E"),
        ("<think>答案是A</think>F", "F"),
        ("A is wrong, so the answer is (D).", "D"),
        ("$\\boxed{AC}$", "AC"),
        *((text, None) for text in ("答案是A或B", "应选择B超检查", "CD4偏低", "不知道", "答案是A吗？", "A项错误")),
        (EXAM.partition("\n")[2], None),
    ],
)
def test_exam_answers(text, letters):
    assert parse("CMB-Exam", text, EXAM) == letters


@pytest.mark.parametrize(
    ("task", "text", "answer"),
    [
        ("MedNLI", "Entailment.", "entailment"),
        ("MedNLI", "**Neutral**: it is no contradiction", "neutral"),
        ("MedNLI", "It is not entailment, but a contradiction.", "contradiction"),
        ("MedNLI", "Entailment or neutral? The answer is neutral. A contradiction would need more.", "neutral"),
        ("MedNLI", "entailment, contradiction, neutral", None),
        ("MedNLI", "not neutral", None),
        ("ChemProt", "It is an antagonist.", "antagonist"),
        ("ChemProt", "CPR:4", "inhibitor"),
        ("DDI", "There is no interaction.", "none"),
        ("HoC", "- Cellular energetics\n- Resisting cell death", ["cellular energetics", "resisting cell death"]),
        ("HoC", "cellular energetics, not inducing angiogenesis", ["cellular energetics"]),
        ("HoC", "None.", []),
        ("HoC", "The paper is about mice.", None),
        *(
            ("BIOSSES", text, 3.5)
            for text in ("3.5", "3.5/4", "On a scale of 0 to 4, I say 3.5.", "p53 differs. Score: 3.5")
        ),
        *(("BIOSSES", text, None) for text in ("5", "-1", "2 or 3", "2-3", "similar", "80%")),
        ("MedSTS", "5", 5),
        ("CMedMRC-answer", "答案：**多喝水**", "多喝水"),
    ],
)
def test_other_answers(task, text, answer):
    parsed = parse(task, text)
    assert ([item["label"] for item in parsed] if isinstance(parsed, list) else parsed) == answer


@pytest.mark.parametrize(
    ("text", "mentions"),
    [
        ("Crohn ' s disease; gout", ["Crohn ' s disease", "gout"]),
        ("Diseases: crohn's disease, and Gout.", ["Crohn ' s disease", "gout"]),
        ("1. gout\n2. head , neck and arm pain", ["gout", "head , neck and arm pain"]),
        ("asthma; gout", ["asthma", "gout"]),
        *((text, []) for text in ("none", "None.", "There are no diseases here.")),
    ],
)
def test_phrases_take_the_spelling_of_their_text(text, mentions):
    prompt = "Crohn ' s disease , gout and head , neck and arm pain"
    assert [item["entity"] for item in parse("BC5CDR-disease", text, prompt)] == mentions
