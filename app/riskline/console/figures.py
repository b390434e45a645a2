"""What the pages draw, as charts for the model card's `render_chart`, and the slider's stops."""

from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np

from riskline.monitoring.drift import FieldDrift
from riskline.monitoring.schemas import Monitoring
from riskline.registry.tables import Version
from riskline_models.evaluation.points import Points, cell_shares, nearest
from riskline_models.evaluation.wording import percent

Chart = dict[str, Any]

_STOPS_BY_SHARE_FLAGGED = np.concatenate([np.arange(1, 20) / 1000, np.arange(4, 200) / 200])
_STOPS_BY_THRESHOLD = np.arange(1, 100) / 100
_PERIOD_DAYS = {"day": 1, "week": 7, "month": 31}
_COMPARED_CURVES = ("roc", "calibration", "precision_recall", "gains")


def slider_stops(points: Points, threshold: float) -> dict[str, Any]:
    """Return thresholds at which the report counted, each with its figures in words."""
    found, alarms, missed, _ = cell_shares(points)
    thresholds, flagged = points["thresholds"], found + alarms
    present = nearest(points, threshold)
    places = {int(np.abs(flagged - share).argmin()) for share in _STOPS_BY_SHARE_FLAGGED}
    places |= set(np.searchsorted(thresholds, _STOPS_BY_THRESHOLD).tolist())
    usable = (at for at in places if at < len(thresholds) and flagged[at] and thresholds[at] < 1)
    kept = sorted({present, *(at for at in usable if thresholds[at] > 0)})

    def share(part: float, whole: float) -> str:
        return percent(part / whole) if whole else "none"

    stops = [
        {
            "value": thresholds[at],
            "threshold": percent(thresholds[at]),
            "flagged": f"{1000 * flagged[at]:,.0f}" if flagged[at] >= 5e-4 else "fewer than 1",
            "found": share(found[at], found[at] + missed[at]),
            "right": share(found[at], flagged[at]),
        }
        for at in kept
    ]
    return {"stops": stops, "present": kept.index(present)}


def comparison_charts(versions: Sequence[Version]) -> list[Chart]:
    """Lay the versions' own curves over one another."""
    from riskline_models.card.figures import curve_charts

    drawn = {v.number: charts for v in versions if (charts := curve_charts(v.report))}
    merged = []
    for name in _COMPARED_CURVES if drawn else ():
        first = next(iter(drawn.values()))[name]
        lines = [own[name]["series"][0] | {"name": f"Version {n}"} for n, own in drawn.items()]
        references = [line for line in first["series"] if line.get("role") == "reference"]
        merged.append(first | {"series": [*lines, *references]})
    return merged


def reasons_chart(reasons: Sequence[dict[str, Any]]) -> Chart:
    def label(reason: dict[str, Any]) -> str:
        value = reason["value"]
        shown = "empty" if value is None else f"{value:.10g}" if type(value) is float else value
        return f"{reason['field']}: {shown}"

    sizes = [round(reason["contribution"], 2) for reason in reasons]
    return {
        "title": "Largest reasons",
        "kind": "bar",
        "y_label": "\N{LEFTWARDS ARROW} lower risk \N{MIDDLE DOT} higher risk \N{RIGHTWARDS ARROW}",
        "series": [{"name": "Contribution", "x": list(map(label, reasons)), "y": sizes}],
        "note": "In log-odds, against an average record. These are associations, not causes.",
    }


def monitoring_charts(answer: Monitoring, today: date) -> dict[str, Chart]:
    days = [(point.start - today).days for point in answer.series]
    over_time = {"x_label": "Days from today", "y_floor": 0}

    def line(name: str, values: Sequence[float | None]) -> Chart:
        return {"name": name, "x": days, "y": values}

    def counted(name: str, values: Sequence[int]) -> Chart:
        """A period without records is absent from the series, and a line would bridge it."""
        counts, step = dict(zip(days, values, strict=True)), _PERIOD_DAYS[answer.period]
        for before, after in pairwise(days):
            if after - before > step:
                counts[before + step] = counts[after - step] = 0
        return {"name": name, "x": sorted(counts), "y": [counts[day] for day in sorted(counts)]}

    charts = {
        "volume": over_time
        | {
            "title": f"Records a {answer.period}",
            "y_label": "Records",
            "series": [
                counted("Scored", [point.predictions for point in answer.series]),
                counted("Refused", [point.refused for point in answer.series]),
            ],
        },
        "risk": over_time
        | {
            "title": "Average predicted risk",
            "y_label": "Risk",
            "percent": "y",
            "series": [line("Predicted", [point.mean_probability for point in answer.series])],
        },
    }
    if bins := answer.performance.calibration:
        top = max(bins["high"] + bins["predicted"])
        labels = {"x_label": "Predicted risk", "y_label": "Observed event rate", "percent": "xy"}
        charts["calibration"] = labels | {
            "title": "Calibration in use",
            "series": [
                {**bins, "name": "Observed", "x": bins["predicted"], "y": bins["observed"]},
                {"name": "Ideal", "role": "reference", "x": [0, top], "y": [0, top]},
            ],
        }
        charts["auc"] = over_time | {
            "title": f"AUC by {answer.period}",
            "y_label": "AUC",
            "series": [line("AUC", [point.auc["value"] for point in answer.series])],
        }
    return charts


def drift_chart(field: FieldDrift) -> Chart:
    return {
        "title": field.field,
        "kind": "bar",
        "y_label": "Share of records",
        "percent": "y",
        "series": [
            {"name": "In use", "x": field.bins, "y": field.live},
            {"name": "In training", "x": field.bins, "y": field.training},
        ],
    }
