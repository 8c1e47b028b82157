"""A small CBLUE download in the official layouts, with model-written contents."""

import copy
import json

from openpyxl import Workbook


def span(mention, text):
    return {"mention": mention, "start_idx": text.index(mention), "end_idx": text.index(mention) + len(mention)}


CAUSE = "久坐时缺水会便秘，便秘是一种肠病"
CONSULTATION = {
    "self_report": "孩子流鼻涕",
    "dialogue": [
        {"sentence_id": "1", "speaker": "医生", "sentence": "发烧吗", "dialogue_act": "Request-Symptom",
         "BIO_label": "B-Symptom I-Symptom O", "symptom_type": ["0"]},
        {"sentence_id": "2", "speaker": "患者", "sentence": "没有", "dialogue_act": "Other",
         "BIO_label": "O O", "symptom_type": []},
        {"sentence_id": "3", "speaker": "医生", "sentence": "吃布洛芬", "dialogue_act": "Inform-Drug_Recommendation",
         "BIO_label": "O B-Drug I-Drug I-Drug", "symptom_type": []},
    ],
    "report": 2 * [
        {"主诉": "流涕", "现病史": "流涕一天", "辅助检查": "", "既往史": "不详", "诊断": "感冒", "建议": "休息"}],
}  # fmt: skip

RECORDS = {
    "CMeEE-V2": [
        {"text": "\ufeff肺炎后再患肺炎", "entities": [
            {"entity": "肺炎", "type": "dis", "start_idx": 1, "end_idx": 3},
            {"entity": "肺", "type": "bod", "start_idx": 1, "end_idx": 2},
            {"entity": "肺炎", "type": "dis", "start_idx": 6, "end_idx": 8},
            {"entity": "肺", "type": "bod", "start_idx": 6, "end_idx": 7}]},
        {"text": "{choices}和[INPUT_TEXT]", "entities": []},
    ],
    "CMeIE-V2": [
        {"text": "流感@可用奥司他韦，疫苗能预防", "spo_list": [
            {"predicate": "预防", "subject": "流感", "object": {"@value": "疫苗"}},
            {"predicate": "药物治疗", "subject": "流感", "object": {"@value": "奥司他韦"}}]},
    ],
    "CHIP-CDN": [{"text": "胃发炎伴贫血", "normalized_result": "胃炎##贫血"}],
    "CHIP-CDEE": [
        {"id": 7, "text": "右踝无肿胀", "event": [
            {"core_name": "肿胀", "tendency": "否定", "character": [], "anatomy_list": ["右踝"]}]},
    ],
    "CMedCausal": [
        {"text": CAUSE, "relation_of_mention": [
            {"head": span("久坐", CAUSE), "relation": 2, "tail": {
                "type": "relation", "head": span("缺水", CAUSE), "relation": 1, "tail": span("便秘", CAUSE)}},
            {"head": span("肠病", CAUSE), "relation": 3, "tail": {
                "type": "mention", "mention": "便秘", "start_idx": 9, "end_idx": 11}}]},
    ],
    "Text2DT": [
        {"text": "低热者多饮水", "tree": [
            {"role": "C", "triples": [["患者", "临床表现", "低热"]], "logical_rel": "null"},
            {"role": "D", "triples": [["患者", "治疗方案", "多饮水"]], "logical_rel": "null"},
            {"role": "D", "triples": [], "logical_rel": "null"}]},
    ],
    "CHIP-CTC": [
        {"id": "s1", "text": " 年满十八岁", "label": "Age"}, {"id": "s2", "text": "男，不吸烟", "label": "Multiple"}],
    "KUAKE-QIC": [
        {"id": "s1", "query": "拔牙多少钱", "label": "医疗费用"}, {"id": "s2", "query": "天气", "label": "其他"}],
    "CHIP-STS": [{"id": "1", "text1": "头疼咋办", "text2": "头痛怎么办", "label": "1"}],
    "KUAKE-QQR": [{"id": f"s{n}", "query1": "咳嗽吃什么", "query2": f"咳嗽{n}天", "label": str(n)} for n in range(3)],
    "KUAKE-QTR": [{"id": "s1", "query": "耳鸣", "title": "耳鸣的原因", "label": "2"}],
    "CHIP-MDCFNPC": [
        {"dialog_id": 1, "dialog_info": [
            {"text": "先吐了，现在不吐", "sender": "患者", "ner": [
                {"mention": "吐", "range": [7, 8], "attr": "阴性"},
                {"mention": "吐", "range": [1, 2], "attr": "阳性"}]},
            {"text": "好的", "sender": "医生", "ner": []}]},
    ],
    "MedDG": [{"id": 1, "history": ["患者：胃胀"], "output": "多久了？"}],
    "IMCS-V2": {"101": CONSULTATION},
}  # fmt: skip

MEDDG_DIALOGUE = [
    {"id": "Patients", "Sentence": "胃胀"},
    {"id": "Doctor", "Sentence": "多久了？"},
    {"id": "Patients", "Sentence": "两天"},
    {"id": "Doctor", "Sentence": "少吃豆类。"},
]
_ANSWER_KEYS = {"entities", "spo_list", "normalized_result", "event", "relation_of_mention", "tree", "label", "output"}
_ANSWER_KEYS |= {"attr", "report", "dialogue_act", "BIO_label", "symptom_type"}


def unlabelled(value):
    if isinstance(value, dict):
        return {key: unlabelled(inner) for key, inner in value.items() if key not in _ANSWER_KEYS}
    return [*map(unlabelled, value)] if isinstance(value, list) else value


def write_native(folder, name, split, records):
    folder.mkdir(parents=True, exist_ok=True)
    if name in ("CMeIE-V2", "CHIP-MDCFNPC"):
        path, text = folder / f"{name}_{split}.jsonl", "\r\n".join(map(json.dumps, records))
    else:
        path, text = folder / f"{name}_{split}.json", json.dumps(records, ensure_ascii=False, indent=1)
    path.write_text(text, encoding="utf-8")
    return path


def write_workbook(path, **sheets):
    workbook = Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for cells in rows:
            sheet.append(cells)
    workbook.save(path)
    return path


def write_download(root):
    """Every split holds the same texts, so the dev answers are also the test's."""
    for name, records in copy.deepcopy(RECORDS).items():
        train = [MEDDG_DIALOGUE] if name == "MedDG" else records
        for split, content in (("train", train), ("dev", records), ("test", unlabelled(records))):
            write_native(root / name, name, split, content)
    write_workbook(root / "CHIP-CDN/疾病分类 ICD-10.xlsx", 表=[["K29", "胃炎"], ["D64", "贫血"], ["J18", "肺炎"]])
    (root / "KUAKE-IR").mkdir()
    (root / "KUAKE-IR/corpus.tsv").write_text('7\t"多喝水\n8\t少熬夜\n', encoding="utf-8")
    for split in ("train", "dev"):
        (root / f"KUAKE-IR/KUAKE-IR_{split}_query.txt").write_text("1\t口干怎么办\r\n", encoding="utf-8")
        (root / f"KUAKE-IR/KUAKE-IR_{split}.tsv").write_text("1\t7\n")
    return root
