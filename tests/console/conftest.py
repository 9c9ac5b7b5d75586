"""The console's tests share one browser, one node and one tab, so each names tables of its own."""

import pytest

from harness import Node
from harness.console import Console, chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def shared_tab(browser, tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("console"), "--set", "tarn.commit-interval=1h")
    try:
        node.start()
        tab = Console(browser, node)
        yield tab
        tab.close()
    finally:
        node.close()


@pytest.fixture
def console(shared_tab):
    """Fails the test after a script error, a breach of the security policy or a request to elsewhere."""
    shared_tab.faults.clear()
    shared_tab.open("nowhere")
    yield shared_tab
    assert shared_tab.faults == []
    assert shared_tab.node.problem() is None


@pytest.fixture
def open_console(browser):
    """Another tab, under the same rule: open_console(node)."""
    tabs = []

    def open_tab(node, **options):
        tabs.append(Console(browser, node, **options))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.close()
    assert [fault for tab in tabs for fault in tab.faults] == []
