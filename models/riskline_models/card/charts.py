"""Line and bar charts as inline SVG, styled by class alone."""

import math
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from riskline_models.card.markup import figure, is_number, render

Chart = dict[str, Any]

_WIDTH, _LINE_HEIGHT = 420, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 18, 12, 44
_BAR, _BAR_GAP, _BAR_LEFT, _BAR_RIGHT = 13, 8, 170, 46
_MOST_SERIES, _MOST_POINTS, _MOST_BARS, _LONGEST_LABEL = 8, 1000, 25, 26
_STYLES, _TICK_SPACING = 4, 44


@dataclass(frozen=True)
class _Axis:
    ticks: list[float]
    start: float
    end: float
    is_percent: bool

    def place(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + min(max(share, 0.0), 1.0) * (self.end - self.start), 1)

    def marks(self) -> list[tuple[float, str]]:
        scale, unit = (100, "%") if self.is_percent else (1, "")
        return [(self.place(tick), f"{tick * scale:z,.8g}{unit}") for tick in self.ticks]


def render_chart(chart: Chart) -> Markup:
    """Draw `{"title", "kind": "line" or "bar", "x_label", "y_label", "series": [...]}`.

    A series has a `name`, `x` and `y`, and may have `low` and `high` for whiskers, or a `role` of
    "reference" or "point". A chart may have a `note`, a `y_floor` below which lines are cut off,
    and `percent`, which names the axes ("x", "y" or "xy") that show shares.
    """
    series = list(chart.get("series", ()))[:_MOST_SERIES]
    is_named = any(isinstance(x, str) for line in series for x in line["x"])
    layout = _bars if chart.get("kind") == "bar" or is_named else _lines
    return render("chart.html", chart=chart, width=_WIDTH, **layout(chart, series))


def _axis(values: list[float], start: float, end: float, is_percent: bool) -> _Axis:
    low, high = min(values, default=0.0), max(values, default=1.0)
    span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0
    most = min(abs(end - start) // _TICK_SPACING, 6)
    power = 10.0 ** math.floor(math.log10(span / most))
    step = next(power * size for size in (1, 2, 2.5, 5, 10) if span / (power * size) <= most)
    first = math.floor(low / step + 1e-6)
    last = max(math.ceil(high / step - 1e-6), first + 1)
    return _Axis([step * count for count in range(first, last + 1)], start, end, is_percent)


def _lines(chart: Chart, series: list[Chart]) -> dict[str, Any]:
    floor, shares = chart.get("y_floor"), chart.get("percent", "")
    paths = [_path(line, floor) for line in series]
    whiskers = [
        list(zip(line["x"], line.get("low", ()), line.get("high", ()), strict=False))
        for line in series
    ]
    heights = [y for path in paths for _, y in path]
    heights += [y for bars in whiskers for _, *ends in bars for y in ends]
    heights += [] if floor is None else [floor]
    x = _axis([x for path in paths for x, _ in path], _LEFT, _WIDTH - _RIGHT, "x" in shares)
    y = _axis(heights, _LINE_HEIGHT - _BOTTOM, _TOP, "y" in shares)
    lines = [
        {
            "name": line.get("name", ""),
            "style": style,
            "path": [(x.place(across), y.place(up)) for across, up in path],
            "whiskers": [(x.place(at), y.place(low), y.place(high)) for at, low, high in bars],
        }
        for line, style, path, bars in zip(series, _styles(series), paths, whiskers, strict=True)
    ]
    return {"kind": "line", "height": _LINE_HEIGHT, "x": x, "y": y, "series": lines}


def _path(line: Chart, floor: float | None) -> list[tuple[float, float]]:
    """Return the points to draw, up to where the line leaves through the floor."""
    pairs = zip(line["x"], line["y"], strict=False)
    path = [(x, y) for x, y in pairs if is_number(x) and is_number(y)]
    path = path[:: len(path) // _MOST_POINTS + 1]
    for index, (x, y) in enumerate(path):
        if floor is not None and y < floor and index:
            last_x, last_y = path[index - 1]
            return [*path[:index], (last_x + (x - last_x) * (last_y - floor) / (last_y - y), floor)]
    return path


def _styles(series: list[Chart]) -> list[str]:
    styles: list[str] = []
    for line in series:
        role = line.get("role")
        count = sum(style.startswith("series") for style in styles)
        styles.append(role if role in ("reference", "point") else f"series-{count % _STYLES}")
    return styles


def _bars(chart: Chart, series: list[Chart]) -> dict[str, Any]:
    tables = [
        {figure(x): y for x, y in zip(line["x"], line["y"], strict=False) if is_number(y)}
        for line in series
    ]
    every_label = list(dict.fromkeys(label for table in tables for label in table))
    labels = every_label[:_MOST_BARS]
    lengths = [table[label] for table in tables for label in labels if label in table]
    is_percent = "y" in chart.get("percent", "")
    x = _axis([0.0, *lengths], _BAR_LEFT, _WIDTH - _BAR_RIGHT, is_percent)
    pitch = _BAR * len(series) + _BAR_GAP
    drawn = []
    for index, (line, style, table) in enumerate(zip(series, _styles(series), tables, strict=True)):
        bars = [
            {
                "ends": sorted((x.place(0.0), x.place(table[label]))),
                "top": _TOP + _BAR_GAP / 2 + row * pitch + index * _BAR,
                "text": figure(table[label], "percent" if is_percent else "plain"),
            }
            for row, label in enumerate(labels)
            if label in table
        ]
        drawn.append({"name": line.get("name", ""), "style": style, "bars": bars})
    bottom = _TOP + pitch * len(labels)
    return {
        "kind": "bar",
        "height": bottom + _BOTTOM,
        "x": x,
        "y": _Axis([0.0, 1.0], bottom, _TOP, is_percent=False),
        "series": drawn,
        "labels": [(_TOP + (row + 0.5) * pitch, label) for row, label in enumerate(labels)],
        "longest_label": _LONGEST_LABEL,
        "thickness": _BAR - 1,
        "left_out": len(every_label) - len(labels),
    }
