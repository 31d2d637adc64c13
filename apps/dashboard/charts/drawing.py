"""Turns series into the paths, ticks and readings that templates/charts/chart.html shows."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import NamedTuple, Protocol

from apps.dashboard.charts.axes import COUNT, Scale, Tick, Unit, along, time_ticks

_BAR = 0.78  # of a step's width
_LOWEST_BAR = 1.2  # so that one failure among thousands of successes still shows


class Series(NamedTuple):
    label: str
    look: str  # its class in charts.css
    values: Sequence[float | None]  # one for each step; None where nothing is known
    total: float | None = None  # over the whole range, for the legend
    is_filled: bool = False


class Marked(Protocol):
    """Something that happened at one moment."""

    @property
    def at(self) -> datetime: ...
    @property
    def kind(self) -> str: ...
    @property
    def sentence(self) -> str: ...


class Shape(NamedTuple):
    look: str
    kind: str  # bars, line, gaps, dots or area
    path: str  # in steps from the left, and percent from the top


@dataclass(frozen=True, slots=True)
class Timeline:
    """What the charts of one page share."""

    edges: Sequence[datetime]  # the start of each step, and the end of the last
    start: datetime  # the figures may cover only part of the outer steps
    end: datetime
    is_live: bool  # it ends now
    marks: Sequence[Marked] = ()

    @property
    def steps(self) -> int:
        return len(self.edges) - 1

    @property
    def ticks(self) -> list[Tick]:
        return time_ticks(self.edges[0], self.edges[-1])

    @property
    def placed_marks(self) -> list[tuple[float, str]]:
        return [(along(mark.at, self.edges[0], self.edges[-1]), mark.kind) for mark in self.marks]

    def as_json(self) -> str:
        marks = [(bisect_right(self.edges, mark.at) - 1, mark.kind, mark.sentence) for mark in self.marks]
        edges = [int(edge.timestamp()) for edge in (self.start, *self.edges[1:-1], self.end)]
        return json.dumps({"edges": edges, "isLive": self.is_live, "marks": marks}, separators=(",", ":"))


@dataclass(frozen=True, slots=True)
class Chart:
    name: str
    title: str
    note: str
    if_empty: str  # empty if there is something to see
    scale: Scale
    shapes: list[Shape]
    legend: list[tuple[str, str, str]]  # look, label and total
    readings: str  # for the script


def bars(name: str, title: str, note: str, series: Sequence[Series], if_empty: str) -> Chart:
    """Counts, stacked in the order given."""
    columns = [[value or 0 for value in column] for column in zip(*(each.values for each in series), strict=True)]
    scale, paths = COUNT.scale(list(map(sum, columns))), [""] * len(series)
    for step, column in enumerate(columns):
        bottom = 100.0
        for row, value in enumerate(column):
            if value:
                height = max(_LOWEST_BAR, 100 - scale.position(value))
                paths[row] += f"M{step + (1 - _BAR) / 2:g} {bottom:.2f}v-{height:.2f}h{_BAR}v{height:.2f}z"
                bottom -= height
    shapes = [Shape(each.look, "bars", path) for each, path in zip(series, paths, strict=True) if path]
    return Chart(name, title, note, "" if shapes else if_empty, scale, shapes, *_texts(series, COUNT))


def lines(name: str, title: str, note: str, series: Sequence[Series], if_empty: str, unit: Unit = COUNT) -> Chart:
    """A line is only dotted where nothing is known. The first series is drawn on top."""
    scale = unit.scale([value for each in series for value in each.values if value is not None])
    shapes = [shape for each in reversed(series) for shape in _line(each, scale)]
    note += ", log scale" * scale.is_logarithmic
    return Chart(name, title, note, "" if shapes else if_empty, scale, shapes, *_texts(series, unit, scale))


def _line(series: Series, scale: Scale) -> list[Shape]:
    paths = dict.fromkeys(("area", "gaps", "line", "dots"), "")
    last = ""
    for _, run in groupby(enumerate(series.values), key=lambda point: point[1] is None):
        if not (points := [f"{step + 0.5} {scale.position(value):g}" for step, value in run if value is not None]):
            continue
        through = "L".join(points)
        paths["gaps"] += last and f"M{last}L{points[0]}"
        if len(points) == 1:
            paths["dots"] += f"M{through}h0"
        else:
            paths["line"] += f"M{through}"
            paths["area"] += f"M{through}V100H{points[0].split()[0]}z" * series.is_filled
        last = points[-1]
    return [Shape(series.look, kind, path) for kind, path in paths.items() if path]


def _texts(series: Sequence[Series], unit: Unit, scale: Scale | None = None) -> tuple[list[tuple[str, str, str]], str]:
    """The legend and the readings. With a scale, a reading is also marked on its line."""
    legend = [(each.look, each.label, "" if each.total is None else unit.text(each.total)) for each in series]
    readings = [
        {
            "label": each.label,
            "look": each.look,
            "texts": [None if value is None else unit.text(value) for value in each.values],
            "tops": [None if value is None else scale.position(value) for value in each.values] if scale else [],
        }
        for each in series
    ]
    return legend, json.dumps(readings, separators=(",", ":"))
