"""Each family's special tokens, chat template and end tokens."""

from dataclasses import dataclass

from promptcblue.converting.identity import Original
from promptcblue.converting.pieces import Pieces
from promptcblue.errors import InputError

_BAICHUAN_MARKERS = {"user_token_id": 195, "assistant_token_id": 196}

# The original calls the last two `sop` and `eop`. As special tokens those would cut up words such as "esophagus".
_CHATGLM_COMMANDS = ["[MASK]", "[gMASK]", "[sMASK]", "<sop>", "<eop>"]
_CHATGLM_OPENING = ["[gMASK]", "<sop>"]
_CHATGLM3_ROLES = ["<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"]

_CHATGLM2_TEMPLATE = r"""
{{- '[gMASK]<sop>' }}
{%- set rounds = namespace(count=0) %}
{%- for message in messages %}
    {%- if message.role == 'user' %}
        {%- set rounds.count = rounds.count + 1 %}
        {{- '[Round ' ~ rounds.count ~ ']\n\n问：' ~ message.content ~ '\n\n答：' }}
    {%- else %}
        {{- message.content ~ '\n\n' }}
    {%- endif %}
{%- endfor %}
"""

# The original encodes the line break and the content apart. The space stands for the content's dummy prefix.
_CHATGLM3_TEMPLATE = r"""
{{- '[gMASK]<sop>' }}
{%- for message in messages %}
    {{- '<|' ~ message.role ~ '|>' ~ (message.metadata or '') ~ '\n' }}
    {%- if message.content %}{{ ' ' ~ message.content }}{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|assistant|>' }}{% endif %}
"""

_BAICHUAN_TEMPLATE = r"""
{%- if messages[0].role != 'system' %}{{ start }}{% endif %}
{%- for message in messages %}
    {%- if message.role == 'system' %}
        {{- bos ~ message.content }}
    {%- elif message.role == 'user' %}
        {{- user ~ bos ~ message.content }}
    {%- else %}
        {{- assistant ~ bos ~ message.content ~ closing }}
    {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ assistant }}{% endif %}
"""


@dataclass(frozen=True)
class TokenFormat:
    specials: list[str]
    opening: list[str]
    """What the tokenizer puts before plain text."""
    stops: list[str]
    """What ends an answer, besides the end-of-sequence token."""
    template: str | None

    @classmethod
    def of(cls, original: Original, pieces: Pieces) -> "TokenFormat":
        if original.is_baichuan:
            return _baichuan_format(original, pieces)
        if original.family == "chatglm2":
            return cls(_CHATGLM_COMMANDS, _CHATGLM_OPENING, [], _CHATGLM2_TEMPLATE.strip() if original.chat else None)
        specials = _CHATGLM_COMMANDS + _CHATGLM3_ROLES
        if not original.chat:
            return cls(specials, _CHATGLM_OPENING, [], None)
        return cls(specials, _CHATGLM_OPENING, ["<|user|>", "<|observation|>"], _CHATGLM3_TEMPLATE.strip())


def _baichuan_format(original: Original, pieces: Pieces) -> TokenFormat:
    source = original.source
    adds_bos = source.settings("tokenizer_config.json").get("add_bos_token", True)  # The original class's default.
    opening = [pieces[pieces.processor.bos_id()]] if adds_bos else []
    if not original.chat:
        return TokenFormat([], opening, [], None)
    generation = source.settings("generation_config.json")
    ids = [generation.get(key, default) for key, default in _BAICHUAN_MARKERS.items()]
    if not all(type(index) is int and 0 <= index < len(pieces) for index in ids):
        raise InputError(f"{source.name}: the chat markers {ids} are not tokens. Copy generation_config.json again.")
    user, assistant = (pieces[index] for index in ids)
    # The first chat code closes earlier answers. generation_utils.py does not, and always encodes a system text.
    first_code = original.family == "baichuan" and not source.text("generation_utils.py")
    bos, eos = "".join(opening), pieces[pieces.processor.eos_id()]
    start, closing = ("", eos) if first_code else (bos, "")
    values = {"user": user, "assistant": assistant, "bos": bos, "start": start, "closing": closing}
    header = "".join(f"{{%- set {name} = {value!r} %}}\n" for name, value in values.items())
    return TokenFormat([user, assistant], opening, [], header + _BAICHUAN_TEMPLATE.strip())
