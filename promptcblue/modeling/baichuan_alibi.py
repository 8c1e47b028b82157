"""Baichuan-13B: Llama with ALiBi in place of rotary positions. Importing this module registers it with transformers.

The bias travels in the attention mask, so the layers are Llama's own and attention must be `sdpa` or `eager`.
"""

from typing import Any

import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM, LlamaModel
from transformers.masking_utils import create_causal_mask

# For any other attention, transformers may leave a plain causal mask unbuilt.
_ALWAYS_BUILD_MASK = LlamaConfig(attn_implementation="eager")
_CACHE_NAMES = ("cache", "past_key_values")  # transformers 5 has used both.


class BaichuanAlibiConfig(LlamaConfig):
    model_type = "baichuan_alibi"  # As "llama" it would load anywhere, and be wrong without any error.


def alibi_slopes(heads: int) -> list[float]:
    """A geometric series for the largest power of two of heads; the rest take the steps between its terms."""
    whole = 1 << (heads.bit_length() - 1)
    steps = [*range(1, whole + 1), *(head + 0.5 for head in range(heads - whole))]
    return [2 ** (-8 * step / whole) for step in steps]


def alibi_mask(mask: torch.Tensor, heads: int, dtype: torch.dtype) -> torch.Tensor:
    """Turn a boolean or additive mask [batch, 1, queries, keys] into an additive one [batch, heads, queries, keys]."""
    visible = mask if mask.dtype == torch.bool else mask == 0
    visible = visible | ~visible.any(-1, keepdim=True)  # A padding query that sees nothing can give NaN in float16.
    # Counting only visible keys skips padding, even between a learned prefix and the prompt. Counting back from the
    # query keeps the bias of near keys small, where half precision can still tell them apart.
    distance = visible.sum(-1, keepdim=True) - visible.cumsum(-1)
    slopes = torch.tensor(alibi_slopes(heads), dtype=torch.float32, device=mask.device)
    return (-slopes[:, None, None] * distance).to(dtype).masked_fill_(~visible, torch.finfo(dtype).min)


class _NoRotation(torch.nn.Module):
    def forward(self, states: torch.Tensor, position_ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The cosine and sine of zero, which broadcast over every position."""
        return states.new_ones(1, 1, 1), states.new_zeros(1, 1, 1)


class _Prefix:
    """A filled cache that is only read, so that replaying a layer in the backward pass gives the same result."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        stored = self._cache.layers[layer]
        return torch.cat([stored.keys, keys], dim=2), torch.cat([stored.values, values], dim=2)


def _restore_prefix(attention: torch.nn.Module, args: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A checkpointed layer drops its cache, and with it a learned prefix. This hands the prefix to attention."""
    prefix = options.pop("alibi_prefix", None)
    return args, options | {name: prefix for name in _CACHE_NAMES if name in options and options[name] is None}


class _Alibi:
    config_class = BaichuanAlibiConfig
    _supports_flash_attn = False
    _supports_flex_attn = False
    _supports_attention_backend = False


class BaichuanAlibiModel(_Alibi, LlamaModel):
    config: BaichuanAlibiConfig

    def __init__(self, config: BaichuanAlibiConfig) -> None:
        super().__init__(config)
        self.rotary_emb = _NoRotation()
        for layer in self.layers:
            layer.self_attn.register_forward_pre_hook(_restore_prefix, with_kwargs=True)

    def forward(
        self,
        input_ids: torch.Tensor | None = None,
        attention_mask: torch.Tensor | None = None,
        position_ids: torch.Tensor | None = None,
        *,
        inputs_embeds: torch.Tensor | None = None,
        **options: Any,
    ) -> Any:
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("Give either input_ids or inputs_embeds.")
        states = self.embed_tokens(input_ids) if inputs_embeds is None else inputs_embeds
        cache = next((options[name] for name in _CACHE_NAMES if options.get(name) is not None), None)
        if self.training and cache is not None and cache.get_seq_length():
            options["alibi_prefix"] = _Prefix(cache)
        mask = create_causal_mask(_ALWAYS_BUILD_MASK, states, attention_mask, cache, position_ids=position_ids)
        mask = alibi_mask(mask, self.config.num_attention_heads, states.dtype)
        return super().forward(attention_mask=mask, position_ids=position_ids, inputs_embeds=states, **options)


class BaichuanAlibiForCausalLM(_Alibi, LlamaForCausalLM):
    config: BaichuanAlibiConfig

    def __init__(self, config: BaichuanAlibiConfig) -> None:
        super(LlamaForCausalLM, self).__init__(config)  # Llama's constructor would build all the layers once more.
        self.model = BaichuanAlibiModel(config)
        self.vocab_size = config.vocab_size
        self.lm_head = torch.nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.post_init()


AutoConfig.register(BaichuanAlibiConfig.model_type, BaichuanAlibiConfig)
AutoModel.register(BaichuanAlibiConfig, BaichuanAlibiModel)
AutoModelForCausalLM.register(BaichuanAlibiConfig, BaichuanAlibiForCausalLM)
