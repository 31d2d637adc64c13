"""Where a graph's boxes and lines go. It depends on no state, so each shape of graph is laid out once."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import graphlay

from controlplane.core.workflows.conditions import On

BOX_HEIGHT = 50

# The library holds the GIL. Within these limits it takes under 50 ms, and past them a drawing is too dense to read.
MOST_STEPS = 60
MOST_LINKS = 150
_OPTIONS: dict[str, Any] = {
    "effort": "fast",
    "limits": {"max_dummies": 150},  # one for each column that a link passes
    "routing": {"port_sides": "facing_only"},
}
_SPACING = {"node_gap": 22, "isolated_gap": 22, "dummy_gap": 16, "edge_label_margin": 10}
_LABEL = {"label_size": {"width": 62, "height": 14}}
_MARGIN = 6


class Link(NamedTuple):
    source: int  # the positions of two boxes
    target: int
    on: str


class Line(NamedTuple):
    points: str
    on: str
    label_at: tuple[int, int] | None


@dataclass(frozen=True, slots=True)
class Layout:
    width: int
    height: int
    corners: tuple[tuple[int, int], ...]  # the top left of each box
    lines: tuple[Line, ...]


@lru_cache(maxsize=256)
def lay_out(boxes: int, box_width: int, links: tuple[Link, ...]) -> Layout | None:
    """From left to right. None if the links are too tangled."""
    graph = graphlay.Graph()
    for position in range(boxes):
        graph.node(position, width=box_width, height=BOX_HEIGHT)
    for link in links:
        extra: dict[str, Any] = {} if link.on == On.SUCCESS else _LABEL
        graph.edge(link.source, link.target, **extra)
    gap = 40 if all(link.on == On.SUCCESS for link in links) else 72  # with room for a label
    try:
        drawn = graphlay.layout(graph, options=_OPTIONS | {"spacing": _SPACING | {"layer_gap": gap}})
    except graphlay.GraphlayError:
        return None
    origin = drawn.bounds["min"]

    def place(point: dict[str, float], left: float = 0, up: float = 0) -> tuple[int, int]:
        return round(point["x"] - origin["x"] - left) + _MARGIN, round(point["y"] - origin["y"] - up) + _MARGIN

    lines = [
        Line(
            " ".join(f"{x},{y}" for x, y in map(place, edge["points"])),
            link.on,
            edge["label_anchor"] and place(edge["label_anchor"]),
        )
        for link, edge in zip(links, drawn.edges, strict=True)
    ]
    corners = tuple(place(node["center"], box_width / 2, BOX_HEIGHT / 2) for node in drawn.nodes)
    return Layout(*place(drawn.bounds["max"], -_MARGIN, -_MARGIN), corners, tuple(lines))
