"""Writes the table of keys in docs/policies.md."""

import re
from pathlib import Path

from controlplane.core.policy.keys import KEYS, Key
from controlplane.core.policy.value_types import Limit, Switch

PAGE = Path(__file__).parents[1] / "docs" / "policies.md"
_TABLE = re.compile(r"(?<=scripts\.reference -->\n).*(?=<!-- end of keys)", re.DOTALL)


def _row(key: Key) -> str:
    is_switch = isinstance(key.kind, Switch)
    default = "null" if key.default is None else str(key.default).lower() if is_switch else key.kind.write(key.default)
    others = ["null"] if isinstance(key.kind, Limit) else [] if is_switch else key.kind.choices
    also = ", ".join(f"`{other}`" for other in others if other != default)
    return f"| `{key.name}` | `{default}` | {also} | {key.meaning} |\n"


def page() -> str:
    table = "| key | default | also | meaning |\n| --- | --- | --- | --- |\n" + "".join(map(_row, KEYS.values()))
    return _TABLE.sub(lambda _: f"\n{table}\n", PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
