"""A small Iceberg REST catalog for quick tests. PyIceberg checks and applies its commits."""

import json
import ssl
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.table.update import update_table_metadata

from harness.files import path

Answer = tuple[int, Any]
PREFIX = "some/prefix"


def _refusal(status: int, kind: str, message: str = "") -> Answer:
    return status, {"error": {"code": status, "type": kind, "message": message}}


class RestMock:
    """Runs within a `with` block. With a PEM file that has a key and a certificate, it speaks TLS."""

    def __init__(self, pem: Path | None = None) -> None:
        self.tables: dict[tuple[str, str], str] = {}  # metadata files, by namespace and name
        self.namespaces: set[str] = set()
        self.tokens: set[str] | None = None  # those that it accepts; None asks for none
        self.credential = ("", "")  # for which it grants one
        self.warehouses: list[str] = []  # that were asked for
        self.before_commit: Callable[[], None] | None = None  # runs once
        self.added_properties: Callable[[], dict[str, str]] = dict  # by each commit
        self.overwrites = True  # a table, if a registration asks for that
        self.refused_folder: str | None = None  # whose files it does not register
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            wbufsize = -1

            def serve(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, answer = mock._answer(self.command, self.path, self.headers["Authorization"], body)
                text = b"" if answer is None else json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            do_GET = do_POST = do_DELETE = serve

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if pem else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method: str, target: str, authorization: str | None, body: bytes) -> Answer:
        url = urlsplit(target)
        if url.path == "/v1/oauth/tokens":
            return self._grant(parse_qs(body.decode()))
        if self.tokens is not None and (authorization or "").removeprefix("Bearer ") not in self.tokens:
            return _refusal(401, "NotAuthorizedException", f"{authorization} is no good")
        if url.path == "/v1/config":
            self.warehouses += parse_qs(url.query).get("warehouse", [])
            return 200, {"defaults": {}, "overrides": {"prefix": PREFIX}}
        assert url.path.startswith(f"/v1/{PREFIX}/namespaces")
        parts = [unquote(part) for part in url.path.removeprefix(f"/v1/{PREFIX}/").split("/")[1:]]
        request = json.loads(body or "{}")
        if not parts:
            self.namespaces.add("\x1f".join(request["namespace"]))
            return 200, request
        if parts[0] not in self.namespaces:
            return _refusal(404, "NoSuchNamespaceException")
        if len(parts) == 1:
            return 200, {"namespace": parts[0].split("\x1f")}
        if parts[1] == "register":
            return self._register((parts[0], request["name"]), request)
        if (name := (parts[0], parts[2])) not in self.tables:
            return _refusal(404, "NoSuchTableException")
        if method == "DELETE":
            assert url.query.lower() == "purgerequested=false"
            del self.tables[name]
            return 204, None
        return self._commit(name, request) if method == "POST" else self._load(name)

    def _grant(self, form: dict[str, list[str]]) -> Answer:
        if (*form["client_id"], *form["client_secret"]) != self.credential or self.tokens is None:
            return 401, {"error": "invalid_client", "error_description": str(form)}
        self.tokens.add(token := f"secret-{uuid.uuid4()}")
        return 200, {"access_token": token, "token_type": "bearer", "expires_in": 3600}

    def _register(self, name: tuple[str, str], request: dict[str, Any]) -> Answer:
        if name in self.tables and not (self.overwrites and request.get("overwrite")):
            return _refusal(409, "AlreadyExistsException")
        if self.refused_folder and self.refused_folder in request["metadata-location"]:
            return _refusal(400, "BadRequestException", "the location is not allowed")
        self.tables[name] = request["metadata-location"]
        return self._load(name)

    def _load(self, name: tuple[str, str]) -> Answer:
        file = self.tables[name]
        if not path(file).exists():
            return _refusal(404, "NotFoundException", f"Failed to open input stream for file: {file}")
        return 200, {"metadata-location": file, "metadata": json.loads(path(file).read_text())}

    def _commit(self, name: tuple[str, str], request: dict[str, Any]) -> Answer:
        hook, self.before_commit = self.before_commit, None
        if hook:
            hook()
        request["identifier"] = {"namespace": [name[0]], "name": name[1]}
        request["updates"].append({"action": "set-properties", "updates": self.added_properties()})
        commit = CommitTableRequest.model_validate_json(json.dumps(request))
        base = TableMetadataUtil.parse_raw(path(self.tables[name]).read_text())
        try:
            for requirement in commit.requirements:
                requirement.validate(base)
        except CommitFailedException as failure:
            return _refusal(409, "CommitFailedException", str(failure))
        after = update_table_metadata(base, commit.updates, metadata_location=self.tables[name])
        folder = after.properties.get("write.metadata.path", f"{after.location}/metadata")
        file = f"{folder}/{uuid.uuid4()}.metadata.json"
        path(file).write_text(after.model_dump_json())
        self.tables[name] = file
        return self._load(name)
