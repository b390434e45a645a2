import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from typer.testing import CliRunner

from riskline.cli import app
from riskline.starters.sources import FOLDER
from riskline_models.bundle import read_bundle
from riskline_models.card.charts import render_chart
from riskline_models.card.page import render_body, render_card
from riskline_models.errors import BundleError
from tests.library.known_model import draw_cases, reported

MARKUP = '"><script>x</script><img src=x onerror=x style=x>'
CHURN = FOLDER / "churn.riskline"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(str(html))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def find(self, wanted):
        return [attributes for tag, attributes in self.elements if tag == wanted]

    def is_inert(self):
        names = {name for tag, attributes in self.elements for name in (tag, *attributes)}
        return names.isdisjoint({"script", "img", "link", "style", "src", "href", "onerror"})


def tainted(value):
    if isinstance(value, dict):
        return {key: tainted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [tainted(item) for item in value]
    return value + MARKUP if isinstance(value, str) else value


@pytest.fixture(scope="module")
def model():
    return read_bundle(CHURN.read_bytes())


def test_the_card_shows_the_report(model):
    page = Page(render_body(model))
    assert page.is_inert()
    for text in [*model.report["summary"], *model.recipe["limitations"], *model.schema.names]:
        assert text in page.text
    assert f"{model.report['metrics']['h_measure']['value']:.3f}" in page.text
    assert sum(svg.get("role") == "img" for svg in page.find("svg")) >= 7


def test_nothing_in_a_bundle_becomes_markup(model):
    series = [{"name": "n", "x": ["a", "b"], "y": [1, -2]}]
    diagnostics = {
        "facts": {MARKUP: "f"},
        "tables": [{"title": "t", "columns": ["c", "d"], "rows": [["r", "s"]], "note": "n"}],
        "charts": [{"title": "c", "kind": "bar", "x_label": "x", "y_label": "y", "series": series}],
    }
    report = tainted(model.report | {"diagnostics": diagnostics})
    hostile = replace(model, report=report, recipe=tainted(model.recipe))
    page = Page(render_body(hostile))
    assert page.is_inert() and MARKUP in page.text
    assert not Page(render_card(hostile, MARKUP)).find("script")


@pytest.mark.parametrize("damage", [None, 7, MARKUP, [MARKUP], {}])
def test_a_damaged_report_gives_an_inert_card_or_a_message(damage):
    model = reported(draw_cases(300))
    for key in model.report:
        try:
            body = render_body(replace(model, report=model.report | {key: damage}))
        except BundleError as error:
            assert "incomplete" in str(error)
        else:
            assert Page(body).is_inert()


@pytest.mark.parametrize("seed", range(24))
def test_any_predictions_give_valid_json_and_a_card(seed):
    rng = np.random.default_rng(seed)
    cases = draw_cases(rows := int(rng.choice([2, 5, 40, 400])), seed)
    y = [cases["y"], np.zeros(rows, int), np.ones(rows, int)][seed % 3]
    p = [cases["probabilities"], np.full(rows, 0.3), y * 1.0, rng.random(rows) * 1e-9][seed % 4]
    cases["values"][:, 2] = rng.choice([np.nan, 1.0])
    groups = rng.integers(0, rng.choice([1, 3]), rows) if seed >= 12 else None
    baselines = {"old": rng.choice([np.nan, rng.choice([np.nan, 0.5])], rows)}
    model = reported(cases | {"y": y, "probabilities": p, "groups": groups, "baselines": baselines})
    json.dumps(model.report, allow_nan=False)
    assert model.report["summary"][0] in Page(render_card(model, "odd")).text


def test_a_chart_places_its_points_to_scale():
    chart = {"title": "t", "series": [{"name": "n", "x": [0, 1, 2, 4], "y": [0, 10, None, 5]}]}
    (line,) = Page(render_chart(chart)).find("polyline")
    x, y = np.array([point.split(",") for point in line["points"].split()], float).T
    assert (x - x[0]) / (x[2] - x[0]) == pytest.approx([0, 0.25, 1], abs=0.001)
    assert (y[0] - y) / (y[0] - y[1]) == pytest.approx([0, 1, 0.5], abs=0.001)
    assert y[1] < y[0]


def test_the_command_writes_a_card_or_json(model, tmp_path):
    def run(bundle, name):
        return CliRunner().invoke(app, ["report", str(bundle), "--out", str(tmp_path / name)])

    assert model.report["summary"][0] in run(CHURN, "card.html").output
    assert (tmp_path / "card.html").read_bytes().decode() == render_card(model, "churn")
    assert run(CHURN, "report.json").exit_code == 0
    assert json.loads((tmp_path / "report.json").read_bytes()) == model.report
    assert ".html or .json" in run(CHURN, "card.pdf").output
    assert "not a Riskline bundle" in run(tmp_path / "card.html", "again.html").output
