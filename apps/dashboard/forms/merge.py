"""Lays what one person changed over what is stored now, which someone else may have changed too."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NamedTuple, TypeVar

from controlplane.core.parsing.values import same

T = TypeVar("T", bound=Hashable)

ABSENT: Any = object()


class Clash(NamedTuple):
    """A value that both have changed, each to something else."""

    path: tuple[str, ...]
    theirs: Any
    mine: Any


def merge_order(shown: Sequence[T], mine: Sequence[T], theirs: Sequence[T]) -> list[T]:
    """Their list, without what I removed, and with what I added or moved beside the same neighbours."""
    merged = list(theirs)
    blocks = [each for each in SequenceMatcher(None, shown, mine, autojunk=False).get_opcodes() if each[0] != "equal"]
    slots: list[Any] = [object() for _ in blocks]  # where each block goes, marked before anything is removed
    for slot, (_, start, end, _, _) in zip(slots, blocks, strict=True):
        if start < end and shown[start] not in merged:  # they have replaced it too, and mine goes before theirs
            merged.insert(next((merged.index(item) + 1 for item in shown[:start][::-1] if item in merged), 0), slot)
        else:
            merged.insert(next((merged.index(item) for item in shown[start:] if item in merged), len(merged)), slot)
    for item in (item for _, start, end, _, _ in blocks for item in shown[start:end]):
        if item in merged:
            merged.remove(item)
    for slot, (_, _, _, start, end) in zip(slots, blocks, strict=True):
        # An item that they have removed stays so, and one that both have added counts once.
        added = [item for item in mine[start:end] if (item in theirs) == (item in shown)]
        merged[(at := merged.index(slot)) : at + 1] = added
    return merged


@dataclass
class Merge:
    """Merges mappings name by name. A list is one value, unless `lists` names it."""

    lists: Mapping[str, str] = field(default_factory=dict)  # the field that tells its items apart, or "" for names
    clashes: list[Clash] = field(default_factory=list)

    def __call__(self, shown: Any, mine: Any, theirs: Any, stored: Any, *, path: tuple[str, ...] = ()) -> Any:
        """The first three are as a form gives them, which may be inexact. What I left alone comes from `stored`."""
        sides = (shown, mine, theirs, stored)
        if same(shown, mine):
            return stored
        if all(isinstance(side, dict) for side in sides):
            parts: dict[str, Any] = {name: [side.get(name, ABSENT) for side in sides] for name in stored | mine | shown}
            merged = {name: self(*own, path=(*path, name)) for name, own in parts.items()}
            return {name: value for name, value in merged.items() if value is not ABSENT}
        if (key := self.lists.get(".".join(path))) is not None and (named := _by_name(sides, key)):
            merged = self(*named, path=path)
            order = merge_order(list(named[0]), list(named[1]), list(named[3]))
            return [merged[name] for name in dict.fromkeys([*order, *merged]) if name in merged]
        if not same(theirs, shown) and not same(theirs, mine):
            self.clashes.append(Clash(path, theirs, mine))
        return mine


def _by_name(lists: Sequence[Any], key: str) -> list[dict[str, Any]] | None:
    """None unless every item has a name of its own. The service then says what is wrong with them."""
    try:
        found = [{str(item[key] if key else item): item for item in items} for items in lists]
    except (KeyError, TypeError):
        return None
    return found if list(map(len, found)) == list(map(len, lists)) else None
