"""Joining items that share a key, such as the rows of one document."""

from collections.abc import Hashable, Sequence


def linked(keys: Sequence[Sequence[Hashable]]) -> list[int]:
    """A number for each item, the same for those that a chain of shared keys joins."""
    parents, owners = list(range(len(keys))), dict[Hashable, int]()

    def root(item: int) -> int:
        while parents[item] != item:
            parents[item] = parents[parents[item]]
            item = parents[item]
        return item

    for item, own in enumerate(keys):
        for key in own:
            parents[root(item)] = root(owners.setdefault(key, item))
    return [root(item) for item in range(len(keys))]
