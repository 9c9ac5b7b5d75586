"""An HTTP proxy on loopback, in front of one server, that counts requests and makes them slow or fail.

It passes requests on as they came, `Host` included, so signatures hold. Set its attributes at any time:

    proxy.delay = 0.03                                # seconds added to each request
    proxy.bytes_per_second = 10e6                     # for each body, in both directions
    proxy.chances = dict.fromkeys(FLAKY, 0.02)        # drawn from the seed
    proxy.rule = lambda request: Fault.CUT_AFTER if request.method == "PUT" else None
    proxy.go_down(); proxy.black_hole(); proxy.recover()
"""

import contextlib
import enum
import random
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from io import BufferedReader
from typing import Self
from urllib.parse import urlsplit

from harness.node import reserve_port

BLOCK_BYTES = 1 << 16


class Fault(enum.Enum):
    # The server does not get the request, or not all of it.
    ERROR = enum.auto()  # 500
    SLOW_DOWN = enum.auto()  # 503
    DENIED = enum.auto()  # 403, which no client retries
    CUT_BEFORE = enum.auto()
    CUT_IN_REQUEST = enum.auto()
    HANG = enum.auto()  # no answer, until the client gives up or the proxy recovers
    # The server carries the request out, and the client does not learn of it.
    ERROR_AFTER = enum.auto()  # 500
    CUT_AFTER = enum.auto()
    CUT_IN_ANSWER = enum.auto()


FLAKY = [fault for fault in Fault if fault not in (Fault.HANG, Fault.DENIED)]
REFUSALS: dict[Fault | None, tuple[int, str]] = {
    Fault.SLOW_DOWN: (503, "SlowDown"),
    Fault.DENIED: (403, "AccessDenied"),
}


@dataclass
class Request:
    method: str
    target: str  # the path and query
    headers: dict[str, str]  # by lower-case name
    answers_before: int  # how many the server had given; equal for requests that went out together
    sent_bytes: int = 0  # of the body
    received_bytes: int = 0  # of the answer's body
    status: int = 0  # the server's, if it answered
    fault: Fault | None = None


def _read_head(stream: BufferedReader) -> tuple[bytes, list[str], dict[str, str]]:
    """The bytes up to the empty line, the words of the first line, and the headers."""
    lines = []
    while (line := stream.readline()) != b"\r\n":
        if not line:
            raise EOFError
        lines.append(line)
    pairs = (line.decode("latin-1").partition(":") for line in lines[1:])
    headers = {name.lower(): value.strip() for name, _, value in pairs}
    return b"".join(lines) + b"\r\n", lines[0].decode("latin-1").split(), headers


def _read_exactly(stream: BufferedReader, size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise EOFError
    return content


def _read_body(stream: BufferedReader, headers: Mapping[str, str]) -> bytes:
    """With its chunks' framing, if it has any."""
    if "chunked" not in headers.get("transfer-encoding", ""):
        return _read_exactly(stream, int(headers.get("content-length", 0)))
    pieces = []
    while line := stream.readline():
        size = int(line.partition(b";")[0], 16)
        pieces += [line, _read_exactly(stream, size + 2)]
        if size == 0:
            return b"".join(pieces)
    raise EOFError


def _refusal(request: Request) -> bytes:
    status, code = REFUSALS.get(request.fault, (500, "InternalError"))
    body = f"<Error><Code>{code}</Code><Message>The proxy failed this request.</Message></Error>"
    head = f"HTTP/1.1 {status} {code}\r\nContent-Type: application/xml\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head if request.method == "HEAD" else head + body).encode()


class Proxy:
    """Runs within a `with` block. `upstream` is the server's URL, and `url` the proxy's."""

    def __init__(self, upstream: str, seed: int = 0) -> None:
        self.delay = 0.0
        self.bytes_per_second: float | None = None
        self.chances: Mapping[Fault, float] = {}
        self.rule: Callable[[Request], Fault | None] | None = None  # asked before `chances`
        self.requests: list[Request] = []  # all so far, oldest first; clear it to count afresh
        self._upstream = ("127.0.0.1", urlsplit(upstream).port or 80)
        self._random = random.Random(seed)
        self._port = reserve_port()
        self.url = f"http://127.0.0.1:{self._port.getsockname()[1]}"
        self._lock = threading.Lock()
        self._listener: socket.socket | None = None
        self._clients: set[socket.socket] = set()
        self._hanging = False
        self._answer_count = 0

    def __enter__(self) -> Self:
        self.recover()
        return self

    def __exit__(self, *_: object) -> None:
        self.go_down()
        self._port.close()

    # Outages

    def go_down(self) -> None:
        """Cuts every connection, and refuses new ones."""
        with self._lock:
            if self._listener:
                self._listener.shutdown(socket.SHUT_RDWR)
                self._listener = None
            self._cut_all()

    def black_hole(self) -> None:
        """Takes requests and answers none."""
        self._hanging = True
        self._listen()

    def recover(self) -> None:
        """Ends either kind of outage. Requests that hang are cut."""
        if self._hanging:
            self._hanging = False
            with self._lock:
                self._cut_all()
        self._listen()

    # Counts

    def counts(self) -> Counter[str]:
        """Requests by method."""
        return Counter(request.method for request in list(self.requests))

    def sent_bytes(self) -> int:
        return sum(request.sent_bytes for request in list(self.requests))

    def received_bytes(self) -> int:
        return sum(request.received_bytes for request in list(self.requests))

    # Connections

    def _cut_all(self) -> None:
        for client in self._clients:
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _listen(self) -> None:
        with self._lock:
            if not self._listener:
                self._listener = socket.create_server(self._port.getsockname(), backlog=256)
                threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()

    def _accept(self, listener: socket.socket) -> None:
        with listener, contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                with self._lock:
                    if self._listener is not listener:
                        client.close()
                        return
                    self._clients.add(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with (
            client,
            contextlib.suppress(OSError, EOFError),
            socket.create_connection(self._upstream) as server,
            client.makefile("rb") as from_client,
            server.makefile("rb") as from_server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._exchange(client, from_client, server, from_server):
                pass
        with self._lock:
            self._clients.discard(client)

    def _choose(self, request: Request) -> Fault | None:
        if self._hanging:
            return Fault.HANG
        if self.rule and (ruled := self.rule(request)):
            return ruled
        draw = self._random.random()
        for fault, chance in self.chances.items():
            if (draw := draw - chance) < 0:
                return fault
        return None

    def _send(self, to: socket.socket, head: bytes, body: bytes, whole: bool) -> None:
        if not whole:
            head, body = (head, body[: len(body) // 2]) if body else (head[: len(head) // 2], b"")
        to.sendall(head)
        rate = self.bytes_per_second
        if not rate:
            to.sendall(body)
            return
        for start in range(0, len(body), BLOCK_BYTES):
            block = body[start : start + BLOCK_BYTES]
            time.sleep(len(block) / rate)
            to.sendall(block)

    def _exchange(
        self,
        client: socket.socket,
        from_client: BufferedReader,
        server: socket.socket,
        from_server: BufferedReader,
    ) -> bool:
        """One request and its answer. Returns whether the connection goes on."""
        head, (method, target, *_), headers = _read_head(from_client)
        request = Request(method, target, headers, self._answer_count)
        fault = request.fault = self._choose(request)
        self.requests.append(request)
        if fault is Fault.HANG:
            while from_client.read1(BLOCK_BYTES):
                pass
        if fault in (Fault.HANG, Fault.CUT_BEFORE):
            return False

        if headers.get("expect", "").lower() == "100-continue":
            client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = _read_body(from_client, headers)
        request.sent_bytes = len(body)
        if self.delay:
            time.sleep(self.delay)
        if fault is Fault.ERROR or fault in REFUSALS:
            client.sendall(_refusal(request))
            return True
        self._send(server, head, body, whole=fault is not Fault.CUT_IN_REQUEST)
        if fault is Fault.CUT_IN_REQUEST:
            return False

        while request.status < 200:
            head, (_, status, *_), headers = _read_head(from_server)
            request.status = int(status)
        body = b"" if method == "HEAD" or request.status in (204, 304) else _read_body(from_server, headers)
        request.received_bytes = len(body)
        self._answer_count += 1
        if fault is Fault.ERROR_AFTER:
            client.sendall(_refusal(request))
        elif fault is not Fault.CUT_AFTER:
            self._send(client, head, body, whole=fault is not Fault.CUT_IN_ANSWER)
        return fault in (None, Fault.ERROR_AFTER) and headers.get("connection", "").lower() != "close"
