"""A Trino server on loopback with one catalog, `tarn`. Only slow tests import this."""

import subprocess
import time
from pathlib import Path
from typing import Any, Self

import requests

from harness.clients import JAVA_QUICK_START
from harness.environment import conda
from harness.node import reserve_port, wait_until

USER = {"X-Trino-User": "test"}


class Trino:
    """Runs within a `with` block. `catalog` is the text of the catalog's properties file."""

    def __init__(self, folder: Path, catalog: str, environment: dict[str, str]) -> None:
        self.folder, self._catalog, self._environment = folder, catalog, environment
        self._port = reserve_port()
        self.url = f"http://127.0.0.1:{self._port.getsockname()[1]}"

    def _configure(self, home: Path) -> None:
        settings = {
            "node.environment": "test",
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "http-server.http.port": self._port.getsockname()[1],
            "http-server.log.enabled": "false",
            "discovery.uri": self.url,
            "web-ui.enabled": "false",
        }
        (self.folder / "etc/catalog").mkdir(parents=True)
        (self.folder / "etc/catalog/tarn.properties").write_text(self._catalog)
        (self.folder / "config").write_text("".join(f"{name}={to}\n" for name, to in settings.items()))
        (self.folder / "plugin").mkdir()  # The other fifty would take minutes to load.
        (self.folder / "plugin/iceberg").symlink_to(home / "plugin/iceberg")

    def __enter__(self) -> Self:
        home = conda("trino") / "opt/trino-server"
        self._configure(home)
        java = [str(conda("trino") / "bin/java"), *JAVA_QUICK_START, "-Xmx1g"]
        options = ["-Dconfig=config", f"-Djava.io.tmpdir={self.folder}", "-Djdk.attach.allowAttachSelf=true"]
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [*java, *options, "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"],
                cwd=self.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_until(self._is_ready, timeout=240, what="Trino to start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def _is_ready(self) -> bool:
        log = (self.folder / "log").read_text(errors="replace")
        if self._process.poll() is not None:
            raise RuntimeError(f"Trino exited:\n{log[-3000:]}")
        time.sleep(0.5)
        return "SERVER STARTED" in log

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._port.close()

    def _run(self, query: str) -> list[dict[str, Any]]:
        """The answer's pages; none while the server has yet to find that it is a node of its own cluster."""
        pages = [requests.post(f"{self.url}/v1/statement", data=query, headers=USER, timeout=60).json()]
        while "nextUri" in pages[-1]:
            pages.append(requests.get(pages[-1]["nextUri"], headers=USER, timeout=60).json())
        if pages[-1].get("error", {}).get("errorName") != "NO_NODES_AVAILABLE":
            return pages
        time.sleep(1)
        return []

    def sql(self, query: str) -> list[list[Any]]:
        pages = wait_until(lambda: self._run(query), timeout=60, what="Trino to take a query")
        assert "error" not in pages[-1], pages[-1]["error"]["message"]
        return [row for page in pages for row in page.get("data", [])]
