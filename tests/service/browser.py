"""Debian's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.shared import require

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}

_PATIENCE_MS = 180_000
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]


@contextmanager
def open_page(url):
    """Yield a page, and the list that its errors are added to."""
    require(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_OFFLINE
        )
        page, errors = browser.new_page(base_url=url, viewport=DESKTOP), []
        page.set_default_timeout(_PATIENCE_MS)
        expect.set_options(timeout=_PATIENCE_MS)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page, errors
        browser.close()
