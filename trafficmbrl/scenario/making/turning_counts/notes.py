"""Collects what an import dropped or inferred, for its report."""

from collections.abc import Iterable, Iterator

MAX_LISTED_ITEMS = 12


class Notes:
    """Groups distinct items under topics, both in order of first appearance."""

    def __init__(self) -> None:
        self._items_by_topic: dict[str, dict[str, None]] = {}

    def add(self, topic: str, item: str) -> None:
        self._items_by_topic.setdefault(topic, {})[item] = None

    def format_lines(self) -> Iterator[str]:
        for topic, items in self._items_by_topic.items():
            yield f"{topic}: {format_list(items, separator='; ')}."


def format_list(items: Iterable[str], separator: str = ", ") -> str:
    """Join the first `MAX_LISTED_ITEMS` items, and give the number of the others."""
    listed = list(items)
    omitted_count = len(listed) - MAX_LISTED_ITEMS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return separator.join(listed[:MAX_LISTED_ITEMS]) + suffix
