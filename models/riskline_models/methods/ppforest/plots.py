"""The tree plot and the Huber plot, as the tables and charts of a model's diagnostics."""

from typing import Any

import numpy as np

from riskline_models.numeric import Floats, Integers
from riskline_models.scorers.forest import Forest

_DRAWN_SPLITS = 7
_CHARTED_SPLITS = 3
_SHOWN_TERMS = 4
_GRID = 48
# A curve drawn from fewer rows would show where each one lies.
_LEAST_ROWS = 10


def tree_plot(
    forest: Forest, tree: int, X: Floats, y: Integers, labels: list[str], classes: list[str]
) -> dict[str, Any]:
    """List a tree's first nodes, and chart the classes along the first projections."""
    waiting = [(int(forest.roots[tree]), "root", np.arange(len(X)))]
    rows, charts, splits = [], [], 0
    while waiting:
        node, path, members = waiting.pop(0)
        child = int(forest.children[node])
        if child == 0:
            shares = [1 - forest.values[node].sum(), *forest.values[node]]
            rule = f"{classes[np.argmax(shares)]} ({max(shares):.0%})"
        elif splits == _DRAWN_SPLITS:
            rule = "Splits further"
        else:
            splits += 1
            weights, columns, cut = forest.weights[node], forest.columns[node], forest.cuts[node]
            projected = np.einsum("nk,k->n", X[:, columns][members], weights)
            formula = _formula(weights.tolist(), [labels[column] for column in columns])
            rule = f"Right if {formula} > {cut:.3g}"
            waiting.append((child, f"{path}, left", members[projected <= cut]))
            waiting.append((child + 1, f"{path}, right", members[projected > cut]))
            series = _densities(projected, y[members], classes) if splits <= _CHARTED_SPLITS else []
            if series:
                peak = max(max(curve["y"]) for curve in series)
                series.append({"name": "Cut", "x": [float(cut)] * 2, "y": [0.0, peak]})
                charts.append(_chart(f"Classes at {path}", "Projection", "Density", series))
        rows.append([path, len(members), rule])
    table = {
        "title": f"Tree {tree + 1}",
        "columns": ["Node", "Rows", "Rule"],
        "rows": sorted(rows),
        "note": "Numbers are centred and scaled, and a condition in brackets counts 1 or 0.",
    }
    return {"tables": [table], "charts": charts}


def huber_plot(plane: Floats, y: Integers, shrinkage: float, names: list[str]) -> dict[str, Any]:
    """Chart between-class over total scatter for each direction in a plane of two columns."""
    plane = (plane - plane.mean(axis=0)) / np.maximum(plane.std(axis=0), 1e-12)
    sums = np.column_stack([np.bincount(y, column) for column in plane.T])
    between = sums.T @ (sums / np.maximum(np.bincount(y), 1)[:, None])
    within = (plane.T @ plane - between) * (1 - shrinkage * (1 - np.eye(2)))
    degrees = np.arange(0, 181, 2)
    directions = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    apart, spread = ((directions * (part @ directions)).sum(axis=0) for part in (between, within))
    index = apart / np.maximum(apart + spread, 1e-9)
    series = [{"name": "Index", "x": degrees.tolist(), "y": index.round(5).tolist()}]
    axis = f"Degrees from {names[0]} toward {names[1]}"
    return {"charts": [_chart("Huber plot", axis, "Projection index", series)]}


def _chart(title: str, x_label: str, y_label: str, series: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "title": title,
        "kind": "line",
        "x_label": x_label,
        "y_label": y_label,
        "series": series,
    }


def _formula(weights: list[float], labels: list[str]) -> str:
    terms = [term for term in zip(weights, labels, strict=True) if term[0]]
    terms.sort(key=lambda term: -abs(term[0]))
    shown = " ".join(f"{weight:+.2f} {label}" for weight, label in terms[:_SHOWN_TERMS])
    return shown + f" and {len(terms) - _SHOWN_TERMS} more" * (len(terms) > _SHOWN_TERMS)


def _densities(projected: Floats, y: Integers, classes: list[str]) -> list[dict[str, Any]]:
    if len(y) < _LEAST_ROWS or projected.std() < 1e-9:
        return []
    edges = projected.mean() + projected.std() * np.linspace(-3.5, 3.5, _GRID + 1)
    bell = np.exp(-0.5 * (np.arange(-4, 5) / 1.5) ** 2)
    centres = ((edges[1:] + edges[:-1]) / 2).round(4).tolist()
    series = []
    for label in np.flatnonzero(np.bincount(y) >= _LEAST_ROWS):
        counts = np.histogram(projected[y == label], edges)[0]
        density = np.convolve(counts, bell / bell.sum(), "same") / (edges[1] - edges[0])
        density /= np.count_nonzero(y == label)
        series.append({"name": classes[label], "x": centres, "y": density.round(4).tolist()})
    return series
