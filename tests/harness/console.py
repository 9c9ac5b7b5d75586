"""The console in headless Chromium. CHROMIUM names another program than the one on the PATH."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

from playwright.sync_api import Browser, ConsoleMessage, Locator, Request, expect, sync_playwright

from harness.node import TIMEOUT_SECONDS, Node

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not program:
        raise FileNotFoundError("chromium is missing: run scripts/install-deps apt-console")
    expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


class Console:
    """One tab. `faults` has every script error, breach of the security policy and stray request."""

    def __init__(self, browser: Browser, node: Node, **options: Any) -> None:
        self.node = node
        self.faults: list[str] = []
        self.paths: list[str] = []  # of its requests
        self._context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}, **options})
        self._context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        self._context.on("request", self._note_request)
        self.page = self._context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(f"{error}\n{error.stack}"))
        self.page.on("console", self._note_message)

    def _note_request(self, request: Request) -> None:
        path = request.url.removeprefix(self.node.url)
        self.paths.append(path)
        if path.split("#")[0] != "/" and not path.startswith(("/console/", "/api/v1/")):
            self.faults.append(f"a request for {request.url}")

    def _note_message(self, message: ConsoleMessage) -> None:
        # The browser also logs each answer that has an error status.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def close(self) -> None:
        self._context.close()

    def open(self, *segments: str) -> None:
        """Goes there as a link does, so the page is not loaded again."""
        self.page.goto(f"{self.node.url}/#/" + "/".join(quote(segment, safe="") for segment in segments))

    def card(self, title: str) -> Locator:
        return self.page.get_by_role("region", name=title, exact=True)

    def row(self, text: str, within: Locator | None = None) -> Locator:
        return (within or self.page).locator("tbody tr", has_text=text)

    def stat(self, label: str, within: Locator | None = None) -> Locator:
        return (within or self.page).locator(f"dt:text-is('{label}') + dd")

    def button(self, name: str, within: Locator | None = None) -> Locator:
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def field(self, label: str) -> Locator:
        return self.page.get_by_label(label, exact=True)

    def confirm(self, verb: str) -> None:
        """Goes ahead in the open dialog, and waits until that is done."""
        dialog = self.page.get_by_role("dialog")
        self.button(verb, dialog).click()
        expect(dialog).to_be_hidden()

    def write_query(self, query: str) -> None:
        self.field("Query").focus()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(query)

    def query(self, query: str) -> None:
        self.write_query(query)
        self.page.keyboard.press("Control+Enter")

    def sign_in(self, user: str, password: str) -> None:
        self.field("User").fill(user)
        self.field("Password").fill(password)
        self.page.keyboard.press("Enter")
