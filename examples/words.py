"""A function for Mulligan to run. It needs nothing of Mulligan."""

from collections import Counter


def count(text: str, top: int = 3) -> dict[str, int]:
    """The most frequent words."""
    return dict(Counter(text.lower().split()).most_common(top))
