"""The manual's examples run as they are written, and its links lead somewhere."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.server import RISKLINE, Server
from tests.shared import data_file, require

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_FAILING_CURL = 'curl() { command curl --noproxy "*" --fail-with-body "$@"; }\nset -eo pipefail\n'
# These install, start a second server, or run the costly `auto`, which has tests of its own.
_NOT_RUN = {"deployment", "operations", "console", "accuracy", "performance", "auto"}
_NOT_RUN_LINES = re.compile(r"riskline (serve|starters rebuild)|python -m benchmarks")


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [block for block in found if not _NOT_RUN_LINES.search(block)]


GUIDES = [
    page
    for page in PAGES
    if page.is_relative_to(ROOT / "docs") and page.stem not in _NOT_RUN
    if blocks(page, "sh") or blocks(page, "python")
]
# What a page's examples must print, beyond not failing.
PRINTS = {
    "api": ['"id": "p-17"'],
    "cds-hooks": ["before 37 completed weeks", "babies = 2", "sysBP"],
    "crm": ['"id":"001A"'],
    "fhir": ['"probabilityDecimal"'],
    "monitoring": ['"accepted":7043'],
    "retraining": ['"seen_rows": 0', '"next_run"'],
}


@pytest.fixture(scope="module")
def follow(tmp_path_factory):
    """Run a script in a reader's checkout, against a server of its own."""
    for program in ("bash", "curl", "jq"):
        require(shutil.which(program), program)
    folder = tmp_path_factory.mktemp("reader")
    for name in ("examples", "app"):
        (folder / name).symlink_to(ROOT / name)
    with Server(folder / ".riskline", webhook_allowed_networks='["127.0.0.1/32"]') as server:
        path = f"{RISKLINE.parent}:{server.environment['PATH']}"
        environment = server.environment | {"HOME": str(folder), "PATH": path}
        environment |= {"RISKLINE_URL": server.url, "RISKLINE_KEY": server.key}
        environment |= {"RECEIVER": f"{server.url}/health/live"}

        def aimed(script):
            return "\n".join(script).replace("127.0.0.1:8000", f"127.0.0.1:{server.port}")

        def follow(script):
            run = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
            done = subprocess.run(["bash", "-c", aimed(script)], **run, timeout=300)
            assert done.returncode == 0, done.stdout[-2_000:] + done.stderr
            assert '"state": "failed"' not in done.stdout, done.stdout
            return done.stdout

        _install, first, training = blocks(ROOT / "README.md", "sh")
        follow.folder, follow.start = folder, [_FAILING_CURL, first.splitlines()[0]]
        follow.aimed, follow.environment = aimed, environment
        follow.first = follow([_FAILING_CURL, first])
        follow.training = follow([*follow.start, training])
        follow.scores = (folder / "scores.csv").read_text()
        yield follow


def test_the_readme(follow):
    assert json.loads(follow.first)["predictions"][0]["reasons"][0]["field"] == "babies"
    assert '{"model":"churn","version":2,' in follow.training
    assert len(follow.scores.splitlines()) == 7_044


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide(follow, page, monkeypatch):
    if page.stem == "cds-hooks":
        shutil.copy(data_file("framingham"), follow.folder / "framingham.csv")
    printed = follow([*follow.start, *blocks(page, "sh")])
    assert [text for text in PRINTS.get(page.stem, []) if text not in printed] == [], printed
    # In this process, since a new one would spend seconds on imports for each page.
    monkeypatch.chdir(follow.folder)
    for name in ("HOME", "RISKLINE_URL", "RISKLINE_KEY"):
        monkeypatch.setenv(name, follow.environment[name])
    exec(follow.aimed(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
