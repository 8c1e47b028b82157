"""Events with named fields: one event per line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from promptcblue.postprocess.question import Question
from promptcblue.postprocess.shape import Item, ItemList
from promptcblue.postprocess.text import clean_value, means_no_value, plain_lines, split_at, split_values
from promptcblue.postprocess.vocabulary import any_of


@dataclass(frozen=True)
class Events(ItemList):
    lead_in: str
    single_fields: Sequence[str]
    list_fields: Sequence[str]

    @property
    def item_fields(self) -> Sequence[str]:
        return [*self.single_fields, *self.list_fields]

    @property
    def optional_fields(self) -> Sequence[str]:
        return self.item_fields[1:]

    def render(self, answer: list[Item], question: Question) -> str:
        lines = [
            "；".join(
                [f"{name}：{event[name]}" for name in self.single_fields]
                + [f"{name}：{'，'.join(event[name])}" for name in self.list_fields]
            )
            for event in answer
        ]
        return "\n".join([self.lead_in, *lines])

    def _read_items(self, text: str, question: Question) -> list[Item] | None:
        field = re.compile(rf"({any_of(self.item_fields)}) ?[：:]")
        events: list[dict[str, str]] = []
        for line in plain_lines(text):
            for match, value in split_at(field, line):
                # A field that comes again opens the next event, so an event may also span lines.
                if not events or match[1] in events[-1]:
                    events.append({})
                events[-1][match[1]] = value
        return [self._event(event, question.prompt) for event in events] or None

    def _event(self, written: dict[str, str], prompt: str) -> Item:
        event: Item = {}
        for name in self.item_fields:
            value = clean_value(written.get(name, ""), prompt)
            # Real events have descriptors such as 无, so only the prompt can show that one is a filler.
            if prompt and means_no_value(value) and value.partition("，")[0] not in prompt:
                value = ""
            event[name] = split_values(value, prompt) if name in self.list_fields else value
        return event
