"""Notes on a command line that is accepted as it is, but may not say what was meant."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from typer.core import TyperCommand

from controlplane.cli.common import say
from controlplane.core.parsing.errors import quote

_SECOND_PAIR = re.compile(r"[, ][\w./-]+=")


class NotingRepeats(TyperCommand):
    """Of a repeated flag that takes one value, only the last counts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, in_order = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(in_order).items():
            if count > 1 and not flag.multiple and not getattr(flag, "is_flag", False):
                say(f"{flag.opts[0]} is given {count} times. Only the last counts.")
        return super().parse_args(ctx, args)


def note_labels(labels: Mapping[str, str]) -> None:
    for name, value in labels.items():
        if _SECOND_PAIR.search(value):
            say(f"--label: {name} has the one value {quote(value)}. For several labels, repeat the flag.")


def note_tags(tags: Iterable[str] | None) -> None:
    for tag in tags or ():
        if "," in tag:
            say(f"--tag: {quote(tag)} is one tag. For several, repeat the flag.")


def note_policy_keys(params: Iterable[str]) -> None:
    """After `--policy a=1 b=2`, the second pair is a parameter."""
    if dotted := [name for name in params if "." in name]:
        from controlplane.core.policy.keys import KEYS

        for name in filter(KEYS.__contains__, dotted):
            say(f"{name} is passed as a parameter. To set the policy key, put --policy before it.")
