import json

import pytest

from tests.support import parse


def entities(kind, *names):
    return [{"entity": name, "type": kind} for name in names]


def triple(subject, predicate, tail):
    return {"predicate": predicate, "subject": subject, "object": tail}


@pytest.mark.parametrize(
    "text",
    [
        "上述句子中的实体包含：\n疾病实体：胃炎，贫血\n药物实体：\n",
        "疾病实体:胃炎,贫血",
        "上述句子中的实体包含：疾病实体：胃炎，贫血；药物实体：无",
        "好的，结果如下：\n\n- **疾病实体**：胃炎、贫血。\n- **药物**：未提及\n\n希望有帮助！",
        "```\n1. 疾病：“胃炎”，“贫血”\n```",
        "### 疾病实体：\n- 胃炎\n- 贫血\n### 药物实体：\n- 无",
        "- 胃炎（疾病）\n- 贫血（疾病）",
        "| 类型 | 实体 |\n|---|---|\n| 疾病 | 胃炎，贫血 |",
        "<think>药物实体：胃炎？</think>疾病实体：胃炎，贫血\r\n身体部位实体：胃",
        "疾病实体: 胃炎, 贫血.\n药物实体:.",
        "疾病实体：胃炎，贫血。以上是全部结果，希望有帮助。",
        "疾病实体：\n胃炎，贫血\n药物实体：\n希望有帮助！",
        "### 疾病实体\n- 胃炎\n- 贫血\n### 说明\n- 仅供参考",
        "1. **疾病**\n - 胃炎\n - 贫血\n2. **药物**\n - 无",
        "实体类型：疾病\n- 胃炎\n- 贫血\n\n实体类型：药物\n- （无相关实体）",
        "实体：胃炎\n类型：疾病\n实体：贫血\n类型：疾病",
        '```json\n{\n "疾病": [\n  "胃炎",\n  "贫血"\n ],\n "药物": []\n}\n```',
        '[{"entity": "胃炎", "type": "疾病"}, {"entity": "贫血", "type": "疾病"}]',
        "疾病：胃炎，贫血\n药物：不存在",
    ],
)
def test_entities_are_read_through_decoration(text):
    assert parse("CMeEE-V2", text, "他有胃炎和贫血，无发热。", ["疾病", "药物"]) == entities("疾病", "胃炎", "贫血")


@pytest.mark.parametrize(
    ("value", "prompt", "names"),
    [
        ("水、电解质紊乱", "出现水、电解质紊乱", ["水、电解质紊乱"]),
        ("水、电解质紊乱", "", ["水、电解质紊乱"]),
        ("咳嗽、发热", "先咳嗽后发热", ["咳嗽", "发热"]),
        ("第4、5指麻木", "第4和5指麻木", ["第4、5指麻木"]),
        ("咳嗽，发热", "咳嗽，发热", ["咳嗽", "发热"]),
        ("无明确诱因腹痛", "无明确诱因腹痛", ["无明确诱因腹痛"]),
        ("E. coli感染.", "E. coli感染", ["E. coli感染"]),
        ("体温38. 5度。", "体温38. 5度", ["体温38. 5度"]),
    ],
)
def test_unofficial_separators_split_only_on_the_prompts_evidence(value, prompt, names):
    assert parse("CMeEE-V2", f"临床表现实体：{value}", prompt) == entities("临床表现", *names)


@pytest.mark.parametrize(
    "text",
    [
        "具有药物治疗关系的头尾实体对如下：头实体为哮喘，尾实体为布地奈德。\n具有病因关系的头尾实体对如下：",
        "**具有药物治疗关系的头尾实体对如下:**\n- 头实体为哮喘, 尾实体为布地奈德",
        "药物治疗：\n1. 头实体：哮喘；尾实体：布地奈德\n2. 头实体：哮喘",
        "三元组：(哮喘, 药物治疗, 布地奈德)",
        "具有药物治疗关系的头尾实体对如下: 头实体为哮喘, 尾实体为布地奈德. ",
        "具有药物治疗关系的头尾实体对如下：头实体为哮喘，尾实体为布地奈德。希望对你有帮助。",
        "头实体：哮喘，关系：药物治疗，尾实体：布地奈德",
        "| 头实体 | 关系 | 尾实体 |\n|-|-|-|\n| 哮喘 | 药物治疗 | 布地奈德 |",
        "药物治疗：\n第一对：\n头实体：哮喘，尾实体：布地奈德\n别的联系：\n头实体：哮喘，尾实体：花粉",
    ],
)
def test_triples(text):
    assert parse("CMeIE", text) == [triple("哮喘", "药物治疗", "布地奈德")]


@pytest.mark.parametrize(
    "text",
    [
        "具有病因关系的头尾实体对如下：头实体为流感，尾实体为病毒。\n临床表现关系的头尾实体对如下：头实体为流感，尾实体为发热。",
        "病因：1. 头实体为流感，尾实体为病毒。临床表现关系的实体对：头实体为流感，尾实体为发热。",
        "病因：\n1. 头实体为流感，尾实体为病毒。2. 头实体为流感，尾实体为发热，关系：临床表现",
        "关系：病因\n头实体：流感\n尾实体：病毒\n关系：临床表现\n头实体：流感\n尾实体：发热",
        "头实体：流感\n尾实体：病毒\n关系：病因\n头实体：流感\n尾实体：发热\n关系：临床表现",
    ],
)
def test_each_triple_gets_its_own_relation(text):
    assert parse("CMeIE", text) == [triple("流感", "病因", "病毒"), triple("流感", "临床表现", "发热")]


@pytest.mark.parametrize("heading", ["上下位关系：", "上下位关系的三元组如下："])
def test_causal_triples_nest_in_the_key_order_that_the_scorer_compares(heading):
    text = (
        "根据给定的文本抽取的条件关系三元组如下：\n头实体：久坐;尾三元组:头实体：缺水；尾实体：便秘；关系：因果关系\n"
        f"{heading}\n- 头实体：肠病；尾实体：便秘"
    )
    expected = [triple("久坐", "条件关系", triple("缺水", "因果关系", "便秘")), triple("肠病", "上下位关系", "便秘")]
    assert json.dumps(parse("CMedCausal", text)) == json.dumps(expected)


@pytest.mark.parametrize(
    "text",
    [
        "上述句子中的临床发现事件如下：\n主体词：肿胀；发生状态：；描述词：反复，明显；解剖部位：右踝\n\n",
        "主体词:肿胀;发生状态:;描述词:反复,明显;解剖部位:右踝",
        "- **主体词**：肿胀\n- 发生状态：无\n- 描述词：反复、明显\n- 解剖部位：右踝。",
        "主体词：肿胀；发生状态：肯定；描述词：反复，明显；解剖部位：右踝",
        "| 序号 | 主体词 | 发生状态 | 描述词 | 解剖部位 |\n|-|-|-|-|-|\n| 1 | 肿胀 | | 反复、明显 | 右踝 |",
    ],
)
def test_events(text):
    event = {"主体词": "肿胀", "发生状态": "", "描述词": ["反复", "明显"], "解剖部位": ["右踝"]}
    assert parse("CHIP-CDEE", text, "右踝反复肿胀，近日明显，无发热") == [event]


@pytest.mark.parametrize(
    ("text", "state", "descriptors"),
    [
        ("主体词：恶心；发生状态：无；描述词：无；解剖部位：无", "", []),
        ("主体词：排气；发生状态：否定；描述词：无；解剖部位：无", "否定", []),
        ("主体词：排气；发生状态：；描述词：无；解剖部位：腹", "", ["无"]),
        ("主体词：排便；发生状态：；描述词：无；解剖部位：", "", ["无"]),
        ("主体词：排便；发生状态：未发生；描述词：；解剖部位：", "未发生", []),
    ],
)
def test_an_event_loses_its_fillers_and_nothing_else(text, state, descriptors):
    [event] = parse("CHIP-CDEE", text, "恶心，无排气、排便")
    assert (event["发生状态"], event["描述词"]) == (state, descriptors)
    assert "无" not in event["解剖部位"]


@pytest.mark.parametrize(
    "text",
    [
        "当前对话中的症状及其阴阳性判断为：\n鼻塞：患有该症状\n发烧：没有患有该症状",
        "鼻塞:患有该症状; 发烧: 没有患有该症状.",
        "1. **鼻塞** - 阳性：患者自述\n2. 发烧（阴性）\n3. 头痛：阳性或阴性\n4. 咳嗽：严重\n答案是：阳性",
        "鼻塞为阳性，发烧为阴性。头痛不是阳性。",
        "症状：鼻塞\n阴阳性：患有该症状\n\n症状：发烧，阴阳性：没有患有该症状",
        "1. 鼻塞\n - 判断：阳性\n2. 发烧\n - 理由：患者否认\n - 判断：阴性",
    ],
)
def test_attributes(text):
    expected = [{"entity": "鼻塞", "attr": "患有该症状"}, {"entity": "发烧", "attr": "没有患有该症状"}]
    assert parse("IMCS-V2-SR", text, "鼻塞，不发烧，头痛和咳嗽说不清") == expected


def test_a_finding_may_look_like_a_bullet_or_a_label():
    answer = parse("CHIP-MDCFNPC", "1、2天没排便：阴性\n潜血(阳性)：阳性", "1、2天没排便，潜血(阳性)")
    assert answer == [{"entity": "1、2天没排便", "attr": "阴性"}, {"entity": "潜血(阳性)", "attr": "阳性"}]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("贫血，关节脱位、扭伤", ["贫血", "关节脱位、扭伤"]),
        ("贫血、胃炎。\n", ["贫血", "胃炎"]),
        ("- 胃炎\n- 胃炎\n- 肝炎", ["胃炎"]),
        ("最匹配的是“胃炎”。其他选项如“贫血”无关。", ["胃炎"]),
        ("缺铁性贫血，胃炎", ["胃炎"]),
        ("没有对应的标准化实体。", []),
        ("胃炎，癌。", ["胃炎", "癌"]),
        ("心功能不全、贫血", ["贫血"]),
        ("答案：胃炎\n\n其余候选：\n- 贫血：原词未提及\n- 癌", ["胃炎"]),
        ("胃炎，而不是肝炎、贫血", ["胃炎"]),
    ],
)
def test_candidates_come_from_the_choices_or_else_from_the_prompt(text, names):
    offered = ["贫血", "胃炎", "癌", "关节脱位、扭伤"]
    assert parse("CHIP-CDN", text, choices=offered) == entities("normalization", *names)
    assert parse("CHIP-CDN", text, "缺铁性贫血\n候选：" + "，".join(offered)) == entities("normalization", *names)


@pytest.mark.parametrize(
    "text",
    [
        "上述问诊对话的诊疗报告如下：\n主诉：咳嗽。\n既往史：\n建议：多喝水。",
        "主诉:咳嗽。既往史：建议：多喝水。",
        "## 主诉\n咳嗽。\n\n**既往史：**\n\n3. 建议：\n多喝水。\n\n祝早日康复！",
        "主诉：咳嗽。\n既往史：\n建议：多喝水。\n建议：多喝",
    ],
)
def test_reports(text):
    assert parse("IMCS-V2-MRG", text) == {"主诉": "咳嗽。", "既往史": "", "建议": "多喝水。"}


@pytest.mark.parametrize(
    "text",
    [
        "主诉：咳嗽\n初步诊断：感冒\n治疗建议：多喝水",
        "主诉：咳嗽，诊断：感冒，建议：多喝水",
        "主诉:咳嗽.初步诊断:感冒.建议:多喝水",
        "主诉：咳嗽\n诊断：感冒\n建议如下：\n\n多喝水",
        "(1)主诉：\n(2)诊断：\n(3)建议：\n\n报告如下：\n主诉：咳嗽\n诊断：感冒\n建议：多喝水",
    ],
)
def test_sections_are_found_under_looser_headings(text):
    report = {name: body.rstrip(".") for name, body in parse("IMCS-V2-MRG", text).items()}
    assert report == {"主诉": "咳嗽", "诊断": "感冒", "建议": "多喝水"}


def test_a_section_keeps_the_paragraphs_that_it_announces():
    report = parse("IMCS-V2-MRG", "### 建议\n\n建议如下：\n\n多喝水。\n\n早睡。\n\n祝早日康复！")
    assert report == {"建议": "建议如下：\n多喝水。\n早睡。"}


def test_a_sections_name_inside_another_section_stays_text():
    assert parse("IMCS-V2-MRG", "现病史：发热。诊断：未定。\n诊断：感冒") == {
        "现病史": "发热。诊断：未定。",
        "诊断": "感冒",
    }


TREE = [
    {"role": "C", "logical_rel": "null", "triples": [["患者", "临床表现", "低热"]]},
    {"role": "D", "logical_rel": "null", "triples": []},
    {"role": "D", "logical_rel": "null", "triples": []},
]
ROOT_LINE = "节点0:role=C;logical_rel=null;triples=[['患者','临床表现',“低热”]]\n"
LEAF = "role=D；logical_rel=null；triples=[]\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{ROOT_LINE}节点1：{LEAF}节点2：{LEAF}",
        f"{ROOT_LINE}节点1：{LEAF}节点1：{LEAF}",
        f"{ROOT_LINE}节点1：{LEAF}节点2：{LEAF}节点2：{LEAF}",
        f"{ROOT_LINE}- {LEAF}- {LEAF}",
        f"role=C；logical_rel=null；triples=[[患者, 临床表现，低热]]\n{LEAF}{LEAF}",
        f"```json\n{json.dumps(TREE, indent=2, sort_keys=True)}\n```",
    ],
)
def test_trees_keep_equal_nodes(text):
    assert parse("Text2DT", text) == TREE


def test_output_is_never_evaluated(tmp_path):
    text = f"节点0：role=D；logical_rel=null；triples=[open({str(tmp_path / 'ran')!r}, 'w')]"
    assert parse("Text2DT", text) == [TREE[1]]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("task", "text"),
    [
        ("CMeEE-V2", "上述句子没有指定类型实体"),
        ("CMeEE-V2", "上述句子中的实体包含：\n疾病实体："),
        ("CMeIE", "没有指定类型的三元组"),
        ("CMeIE", "具有病因关系的头尾实体对如下："),
        ("CMedCausal", "给定的文本没有指定关系的三元组"),
        ("CHIP-MDCFNPC", "上述对话中临床发现实体以及其阴阳性判别如下："),
    ],
)
def test_nothing_found_is_an_answer_and_chatter_is_not(task, text):
    assert parse(task, text) == []
    assert parse(task, "您好，很高兴为您服务。") is None
