"""A report's curves, as charts that `render_chart` draws."""

from typing import Any

from riskline_models.card.charts import Chart

_MODEL = "This model"
_CHANCE = {"name": "Chance", "role": "reference", "x": [0, 1], "y": [0, 1]}
_SHOWN_IMPORTANCES = 15


def curve_charts(report: dict[str, Any]) -> dict[str, Chart]:
    """Return the charts by curve name: none where the rows had a single outcome."""
    if not report.get("curves"):
        return {}
    curves = report["curves"]
    value = {name: metric["value"] for name, metric in report["metrics"].items()}
    rate, bins, decision = value["prevalence"], curves["calibration"], curves["decision"]
    top = max(bins["high"] + bins["predicted"])

    def lines(name: str, x: str, y: str) -> list[Chart]:
        sources = [(_MODEL, curves), *((b["name"], b["curves"]) for b in report["baselines"])]
        return [{"name": n, "x": c[name][x], "y": c[name][y]} for n, c in sources if name in c]

    def chosen(x: float | None, y: float | None) -> Chart:
        return {"name": "Threshold", "role": "point", "x": [x], "y": [y]}

    def level(name: str, height: float) -> Chart:
        return {"name": name, "role": "reference", "x": [0, 1], "y": [height, height]}

    roc = lines("roc", "false_positive_rate", "sensitivity")
    observed = bins | {"name": _MODEL, "x": bins["predicted"], "y": bins["observed"]}
    everyone = {"name": "Act on everyone", "x": decision["threshold"], "y": decision["flag_all"]}
    return {
        "roc": {
            "title": "ROC curve",
            "x_label": "Non-events flagged",
            "y_label": "Events found (sensitivity)",
            "percent": "xy",
            "series": [*roc, _CHANCE, chosen(1 - value["specificity"], value["sensitivity"])],
            "note": "The nearer the top left corner, the better the ranking.",
        },
        "calibration": {
            "title": "Calibration",
            "x_label": "Predicted risk",
            "y_label": "Observed event rate",
            "percent": "xy",
            "series": [observed, _CHANCE | {"name": "Ideal", "x": [0, top], "y": [0, top]}],
            "note": "Groups of equal size, with 95% intervals. They should lie on the diagonal.",
        },
        "precision_recall": {
            "title": "Precision and recall",
            "x_label": "Events found (sensitivity)",
            "y_label": "Flagged that have the event",
            "percent": "xy",
            "y_floor": 0,
            "series": [
                *lines("precision_recall", "sensitivity", "precision"),
                level("Chance", rate),
                chosen(value["sensitivity"], value["precision"]),
            ],
            "note": "Finding more of the events makes each flag less certain.",
        },
        "decision": {
            "title": "Decision curve",
            "x_label": "Risk at which acting is worthwhile",
            "y_label": "Net benefit",
            "percent": "x",
            "y_floor": 0,
            "series": [
                *lines("decision", "threshold", "net_benefit"),
                everyone | {"role": "reference"},
            ],
            "note": "Events found less weighted false alarms. A line ends at 0: acting on nobody.",
        },
        "gains": {
            "title": "Gains",
            "x_label": "Records flagged, highest risk first",
            "y_label": "Events found",
            "percent": "xy",
            "series": [
                *lines("gains", "flagged", "sensitivity"),
                _CHANCE,
                chosen(value["flagged"], value["sensitivity"]),
            ],
            "note": "How many of the events a given capacity reaches.",
        },
        "lift": {
            "title": "Lift",
            "x_label": "Records flagged, highest risk first",
            "y_label": "Times the average event rate",
            "percent": "x",
            "y_floor": 0,
            "series": [
                *lines("lift", "flagged", "lift"),
                level("Chance", 1),
                chosen(value["flagged"], value["lift"]),
            ],
            "note": "How much richer in events the flagged records are than all records.",
        },
    }


def importance_chart(report: dict[str, Any]) -> Chart:
    shown = report["importances"][:_SHOWN_IMPORTANCES]
    names, shares = ([entry[key] for entry in shown] for key in ("field", "reliance"))
    return {
        "title": "The fields that the model relies on most",
        "kind": "bar",
        "y_label": "Share of reliance",
        "percent": "y",
        "series": [{"name": "Reliance", "x": names, "y": shares}],
    }
