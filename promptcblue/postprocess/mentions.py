"""Finding which labels a piece of prose asserts, as opposed to those it denies, asks about or merely contains."""

import re
from collections.abc import Iterator
from enum import IntEnum

from promptcblue.postprocess.text import plain_lines, without_bullet

_REACH = 24
"""Characters on either side of a mention that decide how it is meant. A bound keeps parsing linear."""

_ESSAY = 120
"""In a text longer than this, a label that no sentence puts forward is not its answer."""

_SENTENCE_END = re.compile(r"(?<=[。！!？?])|(?=因为|理由[是：:])")
_NO_CLAIM = re.compile(r"[？?]$|其[他它余]的?(?:选项|候选)")
_OPENING = r"[\s“\"'‘「【\[(（*]*"
_CLOSING = r"[\s”\"'’」】\])）*]*"
_DENIED_BEFORE = re.compile(
    r"(?:不|[并而绝]非|没有|是否|是不是|能否|未必|无法|难以|很难|谈不上|排除|如果|假如)[^，,。；;：:]{0,6}$|[非无未否]\W?$"
    r"|(?:(?:无法|不能|难以|很难|不)(?:确定|判断|认为|觉得|知道|清楚|说)|是否|如果)[^，,。；;]*$"
)
_DENIED_AFTER = re.compile(rf"{_CLOSING}(?:的?[吗？?]|与否|[是并都也均]?(?:不对|不正确|不合适|不符|不适|不准确|错))")
_ANNOUNCED = re.compile(
    rf"(?:(?:答案|结论|最终|正确的?选[择项])[^，,。]{{0,4}}[是为：:]|(?:因此|所以|综上|故)[^。]{{0,16}}(?:[是为选：:]|属于|选择))"
    rf"{_OPENING}$"
)
_INTRODUCED = re.compile(r"(?:[是为选：:“\"「【]|属于|选择|归入)\s*$")
_LINE_OPENING = re.compile(rf"\W*(?:[A-Za-z][.、．)）]|答[：:]|选项[：:])?{_OPENING}")
_ENDS_CLAUSE = re.compile(rf"{_CLOSING}(?:$|[，,。；;：:！!（(.—-])")
_ENDS_PHRASE = re.compile(r"(?:的|类型|类别|类)?(?:$|\W|[或和与及也]|还是)")


class Stress(IntEnum):
    """How firmly a sentence puts a label forward."""

    PASSING = 0
    INTRODUCED = 1
    STATED = 2


def asserted(pattern: re.Pattern[str], text: str) -> list[str]:
    """The words that a text gives as its answer.

    These are all the mentions in its most emphatic sentences. A label that only an explanation mentions is left
    out, and one that stands beside the stressed label ("A or B") is not.
    """
    sentences = [
        mentions
        for line in plain_lines(text)
        for sentence in _SENTENCE_END.split(without_bullet(line))
        if not _NO_CLAIM.search(sentence) and (mentions := list(_mentions(pattern, sentence)))
    ]
    stresses = [max(stress for _, stress in mentions) for mentions in sentences]
    firmest = max(stresses, default=Stress.PASSING)
    if firmest == Stress.PASSING and len(text) > _ESSAY:
        return []
    return [
        word for mentions, stress in zip(sentences, stresses, strict=True) if stress == firmest for word, _ in mentions
    ]


def _mentions(pattern: re.Pattern[str], sentence: str) -> Iterator[tuple[str, Stress]]:
    previous_end = 0
    for match in pattern.finditer(sentence):
        start, end = match.span()
        # The 不 of an earlier label such as 不相关 does not deny this one, but a lone 不 does.
        before, after = sentence[max(previous_end, start - _REACH) : start], sentence[end : end + _REACH]
        previous_end = end if len(match[0]) > 1 else previous_end
        if _DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after):
            continue
        opens_sentence = start < _REACH and _LINE_OPENING.fullmatch(sentence[:start])
        if (opens_sentence or _ANNOUNCED.search(before)) and _ENDS_CLAUSE.match(after):
            yield match[0], Stress.STATED
        elif len(match[0]) > 2 or (len(match[0]) == 2 and _ENDS_PHRASE.match(after)):
            # Short labels are everyday words too: 请咨询相关医生 gives no answer.
            yield match[0], Stress.INTRODUCED if _INTRODUCED.search(before) else Stress.PASSING
