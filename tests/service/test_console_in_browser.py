"""One person's way through the console, in Chromium."""

import re

import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.server import unique
from tests.service.browser import DESKTOP, PHONE, open_page
from tests.service.customers import RECORD, customers

pytestmark = pytest.mark.parametrize("engine", ["sqlite"], indirect=True)

DROP = """(zone, text) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "customers.csv"));
    zone.dispatchEvent(new DragEvent("drop", {dataTransfer}));
}"""


def inspect(page, heading):
    """Wait for a page to settle, and check it with axe-core and at a phone's width."""
    expect(page.get_by_role("heading", name=heading).first).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)
    violations = Axe().run(page).response["violations"]
    serious = [one for one in violations if one["impact"] in ("serious", "critical")]
    assert not [(one["id"], one["nodes"][0]["html"]) for one in serious], heading
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], heading
    page.set_viewport_size(DESKTOP)


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.press("Enter")


def choose_file(page, text):
    file = {"name": "today.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.locator("[type=file]").set_input_files(file)


def test_from_signing_in_to_a_scored_file(server):
    name = unique("retention")
    with open_page(server.url) as (page, errors):
        page.goto("/")
        inspect(page, "Sign in")
        page.get_by_label("Your key").fill(server.key)
        page.keyboard.press("Enter")
        inspect(page, "Models")
        train(page, name)
        promote(page, server, name)
        try_a_record(page, server, name)
        score_a_file(page)
        look_around(page)
        assert errors == []

        answer_the_reader(page)
        press(page, "Sign out")
        expect(page.get_by_text("You are signed out.")).to_be_visible()
        assert len(errors) == 1 and "422" in errors[0]  # The reader's question.


def train(page, name):
    press(page, "New model", "link")
    inspect(page, "Upload a table")
    table = customers().with_columns(pl.col("left").replace("Yes", "closed").alias("<i>account"))
    page.locator(".drop").evaluate(DROP, table.write_csv())
    press(page, "Upload")
    page.get_by_label("The event", exact=True).select_option(label="left is Yes")
    expect(page.locator("#preview")).to_contain_text("<i>accountIt gives the answer away")
    inspect(page, "customers.csv")
    page.get_by_label("Model name").fill(name)
    page.get_by_label("Method").select_option("logistic")
    page.get_by_label("Put it into use").select_option("never")
    press(page, "Train")
    expect(page.get_by_role("progressbar")).to_be_visible()
    inspect(page, "Version 1 is ready")


def promote(page, server, name):
    press(page, "Read the report", "link")
    inspect(page, "Summary")
    press(page, "Promote to champion")
    expect(page.get_by_text("is now champion")).to_be_visible()
    press(page, "Read its report", "link")
    before = page.locator("#meaning").inner_text()
    page.wait_for_load_state()
    for _ in range(10):
        page.get_by_role("slider").press("ArrowRight")
    expect(page.locator("#meaning")).not_to_have_text(before)
    chosen = float(page.locator("[data-part=threshold]").inner_text().rstrip("%"))
    press(page, "Save as a new version")
    press(page, "Compare with the champion", "link")
    inspect(page, "Side by side")
    cuts = server.call("GET", f"/v1/models/{name}/versions/2")["cuts"]
    assert 100 * cuts["threshold"] == pytest.approx(chosen, abs=0.051)
    press(page, "Versions", "link")
    inspect(page, "Champion: version 1")


def try_a_record(page, server, name):
    press(page, "Try it", "link")
    inspect(page, "A record")
    page.get_by_label("tenure").fill("many")
    expect(page.locator("#answer")).to_contain_text("cannot be scored")
    for field, value in RECORD.items():
        control = page.get_by_label(field)
        control.select_option(value) if isinstance(value, str) else control.fill(str(value))
    expect(page.locator("[aria-busy]")).to_have_count(0)
    shown = float(page.locator(".risk strong").inner_text().rstrip("%"))
    expected = server.predict(name, RECORD)["predictions"][0]["probability"]
    assert shown == pytest.approx(100 * expected, abs=0.051)
    page.get_by_label("tenure").fill("60")
    expect(page.locator(".risk")).to_contain_text(f"down from {shown:g}%")
    expect(page.locator("#answer .chart")).to_contain_text("tenure: 60")


def score_a_file(page):
    press(page, "Score a file", "link")
    inspect(page, "Score a file with version 1")
    choose_file(page, customers(120, seed=1).write_csv())
    press(page, "Score the file")
    inspect(page, "Highest risks first")
    with page.expect_download() as download:
        press(page, "Download all rows", "link")
    ranked = pl.read_csv(download.value.path()).sort("probability", descending=True)
    first = page.locator("#ranking tbody tr").first
    expect(first).to_contain_text(ranked[0, 0])
    expect(first).to_contain_text(ranked["reason_1"][0])
    press(page, "Next", "link")
    expect(first).to_contain_text(ranked[25, 0])


def look_around(page):
    page.locator(".trail a").last.click()
    page.get_by_label("This model").get_by_text("Monitoring").click()
    inspect(page, "Drift")
    for section in ("Monitoring", "Jobs", "Webhooks", "Audit trail", "Keys"):
        press(page, section, "link")
        inspect(page, section)
    page.get_by_label("Name").fill(unique("nurse"))
    press(page, "Create the key")
    expect(page.locator("#secret")).to_have_text(re.compile(r"^rl_"))


def answer_the_reader(page):
    page.goto("/console/new")
    choose_file(page, "seen,left\n01/02/2025,Yes\n03/04/2025,No\n")
    press(page, "Upload")
    expect(page.get_by_label("Dates such as")).to_be_focused()
    page.get_by_label("Dates such as").select_option("dmy")
    press(page, "Upload")
    expect(page.get_by_text("2025-02-01 to 2025-04-03")).to_be_visible()
