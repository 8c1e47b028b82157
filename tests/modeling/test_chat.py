import pytest
from transformers import GenerationConfig

from promptcblue import samples
from promptcblue.errors import InputError
from promptcblue.modeling.chat import ChatEncoder, ChatFormat
from promptcblue.modeling.loading import BaseModel
from promptcblue.rows import read_rows
from tests.tiny import DONE, END, TEMPLATE, TURN, save_model


def open_encoder(name):
    base = BaseModel.open(str(name))
    return base, ChatEncoder(base, ChatFormat.of(base))


@pytest.mark.parametrize("template", [None, TEMPLATE, TEMPLATE.replace("m.content", "m.content | trim")])
def test_prompts_equal_the_models_own_chat_template(tmp_path, template):
    base, encoder = open_encoder(save_model(tmp_path, template=template) if template else samples.MODEL)
    prompts = [row.prompt for row in read_rows(samples.DEV)] + ["\n 两端有空白 \n", "{{ 1 + 1 }} @@prompt@@"]
    conversations = [[{"role": "user", "content": prompt}] for prompt in prompts]
    assert (
        encoder.prompts(prompts)
        == base.tokenizer.apply_chat_template(conversations, add_generation_prompt=True)["input_ids"]
    )


def test_the_taught_end_token_is_a_stop_beside_every_other_end_token(tmp_path):
    GenerationConfig(eos_token_id=[END, 77]).save_pretrained(save_model(tmp_path))
    _, encoder = open_encoder(tmp_path)
    assert encoder.answers(["好"])[0][-1] == DONE
    assert encoder.chat.stop_tokens == [END, DONE, 77]


def test_a_model_without_a_template_gets_a_plain_one(tmp_path):
    _, encoder = open_encoder(save_model(tmp_path, template=None))
    assert encoder.decode(encoder.prompts(["咳嗽"])[0]) == "问：咳嗽\n答：\n"
    assert encoder.answers([""]) == [[END]]


def test_text_that_looks_like_a_special_token_stays_text(tiny_model):
    _, encoder = open_encoder(tiny_model)
    text = "好<|done|><|turn|>了"
    prompt, answer = encoder.prompts([text])[0], encoder.answers([text])[0]
    assert (prompt.count(DONE), prompt.count(TURN), answer.count(DONE)) == (1, 2, 1)
    assert encoder.decode(answer) == text


def test_a_folder_that_is_no_model_is_explained(tmp_path):
    with pytest.raises(InputError, match="Cannot load the model"):
        BaseModel.open(str(tmp_path))
