"""tarn with its tables in a folder, or in an S3 server behind a proxy that delays and counts requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.environment import ROOT
from harness.proxy import Proxy
from harness.s3 import Place, S3Server
from systems import Tarn


@dataclass
class Remote:
    place: Place
    proxy: Proxy


@contextmanager
def s3_server() -> Iterator[S3Server]:
    with (
        TemporaryDirectory(prefix="bench-s3-", dir=ROOT / "build") as folder,
        S3Server(Path(folder)) as server,
    ):
        yield server


@contextmanager
def remote(server: S3Server, delay_seconds: float) -> Iterator[Remote]:
    """An empty prefix."""
    with Proxy(server.endpoint) as proxy:
        proxy.delay = delay_seconds
        yield Remote(server.place(), proxy)


class StoredTarn(Tarn):
    """Its tables are local if `store` is None. With a `key`, records upsert."""

    def __init__(self, commit_seconds: int, store: Remote | None, key: str = "") -> None:
        super().__init__(commit_seconds)
        self.key = key
        if store:
            self.flags = ("--storage", store.place.url)
            self.environment = store.place.environment(store.proxy.url)

    def _table_settings(self) -> dict[str, str]:
        keying = {"tarn.key": self.key, "tarn.changelog": "false"} if self.key else {}
        return super()._table_settings() | keying

    def commit_count(self) -> int:
        return len(self.metadata("lake").get("snapshots", []))
