"""Steps as a graph. Those of a large one are cells by stage, and only one step's neighbours are drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import NamedTuple

from apps.dashboard.workflows.layout import BOX_HEIGHT, MOST_LINKS, MOST_STEPS, Layout, Link, lay_out
from apps.workflows.models import UNSUCCESSFUL

_LETTERS = range(13, 29)  # that a box may have room for
_LETTER_WIDTH = 7.5
_PADDING = 40
_NEIGHBOURS = 6  # on each side


class Box(NamedTuple):
    name: str
    after: Mapping[str, str]
    caption: str
    state: str = ""  # none outside a run
    job: int | None = None
    percent: int | None = None


@dataclass(frozen=True, slots=True)
class Drawing:
    layout: Layout
    boxes: list[tuple[Box, tuple[int, int]]]
    letters: int
    box_width: int
    box_height: int = BOX_HEIGHT


@dataclass(frozen=True, slots=True)
class Graph:
    drawing: Drawing | None
    stages: Sequence[Sequence[Box]] = ()  # only if it is too large to draw
    centre: Box | None = None  # the step that the drawing of a large one is about
    left_out: int = 0  # of that step's neighbours


def graph_of(boxes: Sequence[Box], chosen: str) -> Graph:
    is_small = len(boxes) <= MOST_STEPS and sum(len(box.after) for box in boxes) <= MOST_LINKS
    if is_small and (drawing := _draw(boxes)):
        return Graph(drawing)
    centre = next((box for box in boxes if box.name == chosen), boxes[0])
    telling = sorted(boxes, key=lambda box: box.state not in UNSUCCESSFUL)
    parents = [box._replace(after={}) for box in telling if box.name in centre.after]
    followers = [box._replace(after={centre.name: on}) for box in telling if (on := box.after.get(centre.name))]
    near = [*parents[:_NEIGHBOURS], centre, *followers[:_NEIGHBOURS]]
    return Graph(_draw(near), _stages(boxes), centre, len(parents) + len(followers) + 1 - len(near))


def _draw(boxes: Sequence[Box]) -> Drawing | None:
    positions = {box.name: position for position, box in enumerate(boxes)}
    links = [
        Link(positions[name], positions[box.name], on)
        for box in boxes
        for name, on in box.after.items()
        if name in positions
    ]
    letters = min(max(_LETTERS[0], *(len(box.name) for box in boxes)), _LETTERS[-1])
    width = round(letters * _LETTER_WIDTH) + _PADDING
    layout = lay_out(len(boxes), width, tuple(sorted(links)))
    return Drawing(layout, list(zip(boxes, layout.corners, strict=True)), letters, width) if layout else None


def _stages(boxes: Sequence[Box]) -> list[list[Box]]:
    """Each step is in the stage after the last of those that it follows."""
    order, stages = TopologicalSorter({box.name: box.after for box in boxes}), []
    positions = {box.name: position for position, box in enumerate(boxes)}
    order.prepare()
    while names := order.get_ready():
        stages.append([boxes[position] for position in sorted(positions[name] for name in names)])
        order.done(*names)
    return stages
