"""Loopback stand-ins for services that no test may reach, such as those that issue AWS keys."""

import contextlib
import json
import threading
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from email.message import Message
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Self
from urllib.parse import parse_qsl

from harness.s3 import WRITER


class Call(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))


class Answer(NamedTuple):
    status: int
    body: str | bytes = ""
    headers: tuple[tuple[str, str], ...] = ()


def forward(call: Call, url: str) -> Answer:
    """What the server at `url` says to the same request."""
    with contextlib.closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request(call.method, call.path, call.body, dict(call.headers.items()))
        reply = connection.getresponse()
        kept = tuple(pair for pair in reply.getheaders() if pair[0].lower() in ("etag", "content-range"))
        return Answer(reply.status, reply.read(), kept)


class Mock:
    """Within a `with` block, answers each request to `url` as `answer` says, and keeps it in `calls`."""

    def __init__(self, answer: Callable[[Call], Answer]) -> None:
        self.answer = answer
        self.calls: list[Call] = []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                mock.calls.append(call := Call(self.command, self.path, self.headers, body))
                status, text, headers = mock.answer(call)
                content = text.encode() if isinstance(text, str) else text
                self.send_response_only(status)
                for name, value in (*headers, ("Content-Length", str(len(content)))):
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_PUT = do_POST = do_DELETE = serve

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self.server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.shutdown()
        self.server.server_close()


class Issuer(Mock):
    """STS, a container agent and instance metadata. Its `keys` last `seconds`, unless `refusal` is set."""

    SESSION = "instance-session-token"
    ROLES = "/latest/meta-data/iam/security-credentials/"

    def __init__(self) -> None:
        super().__init__(self._answer)
        self.keys = WRITER
        self.token = ""  # SeaweedFS takes only tokens of its own.
        self.seconds = 3600.0
        self.refusal: Answer | None = None
        self.issued = 0

    def _issue(self, token_name: str) -> dict[str, str]:
        self.issued += 1
        expiry = datetime.now(UTC) + timedelta(seconds=self.seconds)
        return {
            "AccessKeyId": self.keys.id,
            "SecretAccessKey": self.keys.secret,
            token_name: self.token,
            "Expiration": expiry.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }

    def _answer(self, call: Call) -> Answer:
        if self.refusal:
            return self.refusal
        if action := call.form.get("Action"):
            keys = "".join(f"<{name}>{text}</{name}>" for name, text in self._issue("SessionToken").items())
            result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
            return Answer(200, f"<{action}Response>{result}</{action}Response>")
        if (call.method, call.path) == ("PUT", "/latest/api/token"):
            return Answer(200 if call.headers["X-aws-ec2-metadata-token-ttl-seconds"] else 400, self.SESSION)
        if call.path.startswith("/latest/") and call.headers["X-aws-ec2-metadata-token"] != self.SESSION:
            return Answer(401)
        if call.path == self.ROLES:
            return Answer(200, "node-role")
        if call.path in (f"{self.ROLES}node-role", "/container"):
            return Answer(200, json.dumps({"Code": "Success", **self._issue("Token")}))
        return Answer(404)
