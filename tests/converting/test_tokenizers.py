import random

import pytest
from transformers import AutoTokenizer, GenerationConfig

from promptcblue.converting import convert
from tests.converting import originals
from tests.converting.originals import ASSISTANT, USER

TURNS = [("user", "你好，esophagus"), ("assistant", " 请问\n头痛"), ("user", "患者咳嗽𬌗")]


def converted(old):
    new = convert(old.folder, old.folder.with_name("new"))
    return AutoTokenizer.from_pretrained(new), GenerationConfig.from_pretrained(new).eos_token_id


def prompt_ids(tokenizer, turns):
    messages = [{"role": role, "content": content} for role, content in turns]
    text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    return tokenizer.encode(text, add_special_tokens=False)


def texts():
    chance, corpus = random.Random(0), "".join(originals.CORPUS)
    odd = [" ", "  ", "\n", "\t", "𬌗", "🙂", "<h1>", "sop", "eop", "，", "<0x0A>"]
    parts = [corpus[start : start + size] for start in range(len(corpus)) for size in (1, 3, 8)] + odd * 20
    return ["", *("".join(chance.choices(parts, k=chance.randint(2, 12))) for _ in range(500))]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_dummy_prefix": False},
        {"user_defined_symbols": ("\n", "，", "<h1>")},
        {"user_defined_symbols": ("\n", "，", "<h1>"), "add_dummy_prefix": False},
        {"remove_extra_whitespaces": True, "normalization_rule_name": "nmt_nfkc"},
    ],
)
def test_ids_and_text_equal_sentencepiece(tmp_path, options):
    old = originals.chatglm(tmp_path / "old")
    (old.folder / "tokenizer.model").write_bytes(originals.train_pieces(**options))
    (tokenizer, _), pieces = converted(old), old.pieces
    for text in texts():
        ids = pieces.encode(text)
        assert tokenizer.encode(text, add_special_tokens=False) == ids, repr(text)
        assert tokenizer.decode(ids, skip_special_tokens=True) == pieces.decode(ids)


@pytest.mark.parametrize("bos", [[], [1]])
@pytest.mark.parametrize(("version", "system"), [(1, ""), (2, ""), (2, "先查血常规")])
def test_baichuan_chat(tmp_path, version, system, bos):
    old = originals.baichuan(tmp_path / "old", version)
    old.write_json("tokenizer_config.json", {"add_bos_token": bool(bos)})
    tokenizer, ends = converted(old)
    first, answer, second = (bos + old.pieces.encode(text) for _, text in TURNS)
    opening, closing = ([], [2]) if version == 1 else (bos + old.pieces.encode(system), [])
    expected = [*opening, USER, *first, ASSISTANT, *answer, *closing, USER, *second, ASSISTANT]
    assert prompt_ids(tokenizer, [("system", system)] * bool(system) + TURNS) == expected
    assert tokenizer.encode(TURNS[0][1]) == first
    assert ends == [2]
    assert tokenizer.decode([USER, ASSISTANT, 2], skip_special_tokens=True) == ""


def test_chatglm2_chat(tmp_path):
    old = originals.chatglm(tmp_path / "old", 2)
    (tokenizer, ends), size = converted(old), len(old.pieces)
    text = "[Round 1]\n\n问：{}\n\n答：{}\n\n[Round 2]\n\n问：{}\n\n答：".format(*(text for _, text in TURNS))
    assert prompt_ids(tokenizer, TURNS) == [size + 1, size + 3, *old.pieces.encode(text)]
    assert (ends, len(tokenizer)) == ([2], size + 5)


def test_chatglm3_chat(tmp_path):
    old = originals.chatglm(tmp_path / "old", 3)
    (tokenizer, ends), size = converted(old), len(old.pieces)
    roles = {"system": size + 5, "user": size + 6, "assistant": size + 7, "observation": size + 8}
    turns, expected = [("system", "先查血常规"), ("observation", ""), *TURNS], [size + 1, size + 3]
    for role, text in turns:
        expected += [roles[role], *old.pieces.encode("\n"), *old.pieces.encode(text)]
    assert prompt_ids(tokenizer, turns) == [*expected, roles["assistant"]]
    assert ends == [2, roles["user"], roles["observation"]]
    assert tokenizer.decode([*roles.values(), originals.VOCABULARY - 1], skip_special_tokens=True) == ""
    text = "<|user|>[gMASK]</s>"
    assert tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True) == old.pieces.encode(text)


def test_baichuan_base_has_no_template(tmp_path):
    tokenizer, ends = converted(originals.baichuan(tmp_path / "old", chat=False))
    assert (tokenizer.chat_template, ends) == (None, [2])


def test_chatglm3_base_has_no_template_but_keeps_its_opening(tmp_path):
    old = originals.chatglm(tmp_path / "chatglm3-6b-base")
    (tokenizer, ends), size = converted(old), len(old.pieces)
    assert (tokenizer.chat_template, ends) == (None, [2])
    assert tokenizer.encode("头痛") == [size + 1, size + 3, *old.pieces.encode("头痛")]


def test_tokens_added_in_tuning_keep_their_ids(tmp_path):
    old = originals.chatglm(tmp_path / "old")
    size = len(old.pieces)
    old.write_json("added_tokens.json", {"sop": size + 3, "<drug>": size + 9})
    tokenizer, _ = converted(old)
    assert tokenizer.encode("<drug>sop", add_special_tokens=False) == [size + 9, *old.pieces.encode("sop")]
