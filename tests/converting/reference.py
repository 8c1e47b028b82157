"""The published architectures as plain arithmetic on one unpadded row, from tensors under their original names."""

import math

import torch
from torch.nn.functional import silu


def rms_norm(x, weight, epsilon):
    return weight * x / torch.sqrt(x.square().mean(-1, keepdim=True) + epsilon)


def slopes(heads):
    """Press et al.: 2^(-8/n) and its powers, filled up with every other slope of twice as many heads."""
    whole = 2 ** int(math.log2(heads))
    series = [(2 ** (-8 / whole)) ** power for power in range(1, whole + 1)]
    return series if whole == heads else series + slopes(2 * whole)[::2][: heads - whole]


def turn(first, second, positions, base):
    """Rotate pairs of coordinates [tokens, heads, pairs] as complex numbers."""
    pairs = first.shape[-1]
    angles = positions[:, None, None] / base ** (torch.arange(pairs) / pairs)
    turned = torch.complex(first, second) * torch.exp(1j * angles)
    return turned.real, turned.imag


def attend(query, key, value, bias=0):
    """Inputs are [tokens, heads, width]. The queries belong to the last keys."""
    scores = torch.einsum("qhw,khw->hqk", query, key) / math.sqrt(query.shape[-1]) + bias
    future = torch.ones(len(query), len(key)).triu(len(key) - len(query) + 1).bool()
    return torch.einsum("hqk,khw->qhw", scores.masked_fill(future, -math.inf).softmax(-1), value).flatten(1)


def baichuan(weights, config, ids, *, alibi, norm_head, prefix=None):
    """`prefix` is [layers, key or value, tokens, heads, width]."""
    x, heads, epsilon = weights["model.embed_tokens.weight"][ids], config["num_attention_heads"], config["rms_norm_eps"]
    for layer in range(config["num_hidden_layers"]):
        own = {
            name.split(".")[-2]: tensor
            for name, tensor in weights.items()
            if f".layers.{layer}." in name and name.endswith("weight")
        }
        packed = rms_norm(x, own["input_layernorm"], epsilon) @ own["W_pack"].T
        query, key, value = packed.view(len(ids), 3, heads, -1).unbind(1)
        if prefix is not None:
            key, value = torch.cat([prefix[layer, 0], key]), torch.cat([prefix[layer, 1], value])
        if alibi:
            mixed = attend(query, key, value, torch.tensor(slopes(heads))[:, None, None] * torch.arange(len(key)))
        else:
            query, key = (torch.cat(turn(*s.chunk(2, -1), torch.arange(len(ids)), 10_000), -1) for s in (query, key))
            mixed = attend(query, key, value)
        x = x + mixed @ own["o_proj"].T
        h = rms_norm(x, own["post_attention_layernorm"], epsilon)
        x = x + (silu(h @ own["gate_proj"].T) * (h @ own["up_proj"].T)) @ own["down_proj"].T
    head = weights["lm_head.weight"]
    head = head / head.norm(dim=1, keepdim=True) if norm_head else head
    return rms_norm(x, weights["model.norm.weight"], epsilon) @ head.T


def chatglm(weights, config, ids, *, version):
    heads, groups, width = config["num_attention_heads"], config["multi_query_group_num"], config["kv_channels"]
    epsilon, ratio, positions = config["layernorm_epsilon"], config.get("rope_ratio", 1), torch.arange(len(ids))
    positions, base = (positions / ratio, 10_000) if version == 2 else (positions, 10_000 * ratio)

    def rotate(states):
        moving, still = states.chunk(2, -1)
        pairs = turn(moving[..., 0::2], moving[..., 1::2], positions, base)
        return torch.cat([torch.stack(pairs, -1).flatten(-2), still], -1)

    x = weights["transformer.embedding.word_embeddings.weight"][ids]
    for layer in range(config["num_layers"]):
        own = {".".join(name.split(".")[-2:]): tensor for name, tensor in weights.items() if f".{layer}." in name}
        h = rms_norm(x, own["input_layernorm.weight"], epsilon)
        packed = h @ own["query_key_value.weight"].T + own["query_key_value.bias"]
        query, key, value = packed.view(len(ids), -1, width).split([heads, groups, groups], 1)
        group_of_head = torch.arange(heads) // (heads // groups)
        x = x + attend(rotate(query), rotate(key)[:, group_of_head], value[:, group_of_head]) @ own["dense.weight"].T
        h = rms_norm(x, own["post_attention_layernorm.weight"], epsilon)
        gate, up = (h @ own["dense_h_to_4h.weight"].T).chunk(2, -1)
        x = x + (silu(gate) * up) @ own["dense_4h_to_h.weight"].T
    x = rms_norm(x, weights["transformer.encoder.final_layernorm.weight"], epsilon)
    return x @ weights["transformer.output_layer.weight"].T
