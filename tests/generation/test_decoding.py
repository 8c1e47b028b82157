import random

import pytest
import torch

from promptcblue.generation.decoding import Request, decode
from promptcblue.modeling.steering import Steering
from promptcblue.modeling.tuned import Speaker
from tests.tiny import make_model

STOPS = list(range(0, 259, 20))


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3", "glm", "mistral", "gpt2", "bloom", "lfm2", "t5"])
@pytest.mark.parametrize("batch_rows", [1, 3, 32])
def test_answers_equal_transformers_generate_at_any_batch_size(family, batch_rows):
    model, draw = make_model(family).eval(), random.Random(0)
    requests = [Request(n, draw.choices(range(3, 259), k=draw.randint(8, 20)), draw.randint(4, 16)) for n in range(10)]
    assert sorted(request.index for request in decode(Speaker(model, Steering()), requests, STOPS, batch_rows)) == list(
        range(10)
    )
    for request in requests:
        options = {"max_new_tokens": request.max_new_tokens, "eos_token_id": STOPS, "do_sample": False}
        expected = model.generate(torch.tensor([request.prompt]), **options)[
            0, 1 if family == "t5" else len(request.prompt) :
        ].tolist()
        assert request.stopped == (expected[-1] in STOPS)
        assert request.answer == [token for token in expected if token not in STOPS]
