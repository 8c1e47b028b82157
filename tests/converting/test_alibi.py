import subprocess
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM, DynamicCache

from promptcblue.converting import convert
from promptcblue.modeling.baichuan_alibi import alibi_mask, alibi_slopes
from tests.converting import originals, reference

# Its replacement is newer than the oldest transformers allowed.
pytestmark = pytest.mark.filterwarnings("ignore:`past_key_values`:FutureWarning")

LONG, SHORT = torch.arange(10, 22), torch.arange(50, 57)
PADDING = torch.zeros(5, dtype=torch.long)
LEFT_PADDED = torch.stack([LONG, torch.cat([PADDING, SHORT])])


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return originals.baichuan(tmp_path_factory.mktemp("alibi") / "old", alibi=True)


@pytest.fixture(scope="module")
def new(old):
    return convert(old.folder, old.folder.with_name("new"))


@pytest.fixture(params=["sdpa", "eager"])
def model(new, request):
    return AutoModelForCausalLM.from_pretrained(new, attn_implementation=request.param)


@pytest.fixture
def expected(old):
    return lambda ids, **more: reference.baichuan(old.weights, old.config, ids, alibi=True, norm_head=True, **more)


def assert_close(actual, wanted):
    torch.testing.assert_close(actual, wanted, atol=2e-4, rtol=2e-4)


@pytest.mark.parametrize("heads", [1, 8, 12, 32, 40])
def test_slopes(heads):
    assert alibi_slopes(heads) == pytest.approx(reference.slopes(heads))


def test_near_keys_stay_distinct_in_half_precision():
    bias = alibi_mask(torch.ones(1, 1, 1, 4096, dtype=torch.bool), 40, torch.bfloat16)
    assert (bias[..., -32:].diff() > 0).all()


def test_left_padding(model, expected):
    logits = model(LEFT_PADDED, attention_mask=LEFT_PADDED != 0).logits
    assert logits.isfinite().all()
    assert_close(logits[0], expected(LONG))
    assert_close(logits[1, 5:], expected(SHORT))


def test_right_padding_without_a_mask(model, expected):
    logits = model(torch.stack([LONG, torch.cat([SHORT, PADDING])])).logits
    assert_close(logits[0], expected(LONG))
    assert_close(logits[1, :7], expected(SHORT))


def test_inputs_embeds(model, expected):
    assert_close(model(inputs_embeds=model.get_input_embeddings()(LONG[None])).logits[0], expected(LONG))


def test_a_cache_fed_in_uneven_steps(model, expected):
    cache = DynamicCache()
    steps = [model(ids[None], past_key_values=cache, use_cache=True).logits[0] for ids in LONG.split([5, 1, 4, 2])]
    assert_close(torch.cat(steps), expected(LONG))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generation_from_a_left_padded_batch(model, expected, cache):
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(
        LEFT_PADDED, attention_mask=(LEFT_PADDED != 0).long(), cache_implementation=cache, **options
    )
    for row, padding in enumerate([0, 5]):
        assert_close(torch.stack(output.logits, 1)[row], expected(output.sequences[row, padding:-1])[-4:])


@pytest.mark.parametrize("checkpointing", [False, True])
def test_a_learned_prefix_before_left_padding(model, expected, checkpointing):
    prefix = torch.randn(2, 2, 3, 40, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    cache = DynamicCache()
    for layer, states in enumerate(prefix):
        cache.update(*(state.transpose(0, 1).expand(2, -1, -1, -1) for state in states), layer)
    if checkpointing:
        model.train().gradient_checkpointing_enable()
    mask = torch.cat([torch.ones(2, 3, dtype=torch.bool), LEFT_PADDED != 0], dim=1)
    logits = model(LEFT_PADDED, attention_mask=mask, past_key_values=cache).logits[1, 5:]
    wanted = expected(SHORT, prefix=prefix)
    assert_close(logits, wanted)
    assert_close(*(torch.autograd.grad(values.square().sum(), prefix)[0] for values in (logits, wanted)))


def test_gradients_under_checkpointing(model, old):
    name = "model.layers.0.self_attn.W_pack.weight"
    weights = old.weights | {name: old.weights[name].clone().requires_grad_()}
    reference.baichuan(weights, old.config, SHORT, alibi=True, norm_head=True).square().mean().backward()
    model.train().gradient_checkpointing_enable()
    model(LEFT_PADDED, attention_mask=LEFT_PADDED != 0).logits[1, 5:].square().mean().backward()
    assert_close(model.model.layers[0].self_attn.q_proj.weight.grad, weights[name].grad[:80])


def test_attention_that_would_drop_the_bias_is_refused(new):
    with pytest.raises(ValueError, match="does not support"):
        AutoModelForCausalLM.from_pretrained(new, attn_implementation="flex_attention")


def test_plain_transformers_refuses_the_model(new):
    code = "import sys, transformers; transformers.AutoConfig.from_pretrained(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, new], capture_output=True, text=True)
    assert result.returncode and "baichuan_alibi" in result.stderr
