"""Certificates made on the spot, and a node that speaks TLS with one."""

import datetime
import ipaddress
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pyiceberg.catalog.rest import RestCatalog

from harness import clients, files
from harness.environment import TARN
from harness.node import Node, wait_until

PEM = serialization.Encoding.PEM


def key_text(key: Any, passphrase: bytes = b"") -> bytes:
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    text: bytes = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock)
    return text


class Authority:
    """A root, whose certificate is the file `path`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={folder.name} root")
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        builder = self._begin(self.name, self.key, -1, 2).add_extension(usage, True)
        builder = builder.add_extension(x509.BasicConstraints(True, None), True)
        self.path = folder / "ca.pem"
        self.path.write_bytes(builder.sign(self.key, hashes.SHA256()).public_bytes(PEM))

    def _begin(self, subject: x509.Name, key: Any, from_day: int, until_day: int) -> x509.CertificateBuilder:
        now = datetime.datetime.now(datetime.UTC)
        since, until = (now + datetime.timedelta(day) for day in (from_day, until_day))
        number = x509.random_serial_number()
        builder = x509.CertificateBuilder(self.name, subject, key.public_key(), number, since, until)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        return builder.add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()), False
        )

    def issue(self, *hosts: str, days: tuple[int, int] = (-1, 2), key: Any = None) -> tuple[bytes, bytes]:
        """A certificate and its key."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        names = [
            x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
            for host in hosts
        ]
        builder = self._begin(x509.Name.from_rfc4514_string("CN=a node"), key, *days)
        builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM), key_text(key)


class TlsNode(Node):
    """Its certificate names "localhost" and not 127.0.0.1. Every client verifies it."""

    def __init__(self, folder: Path, *flags: str, environment: Mapping[str, str] | None = None) -> None:
        self.authority = Authority(folder)
        self.ca = str(self.authority.path)
        self.cert, self.key = folder / "cert.pem", folder / "key.pem"
        self.install(*self.authority.issue("localhost"))
        self.tls_flags = ["--set", f"tls.cert={self.cert}", "--set", f"tls.key={self.key}"]
        super().__init__(folder, *self.tls_flags, *flags, environment=environment)
        self.url = f"https://localhost:{self.http.split(':')[1]}"
        self.broker = f"localhost:{self.kafka.split(':')[1]}"
        self.client_variables = {"TARN_CA_FILE": self.ca}

    def install(self, cert: bytes, key: bytes) -> None:
        self.cert.write_bytes(cert)
        self.key.write_bytes(key)

    def reload(self) -> None:
        """SIGHUP. Returns once the node has taken or refused the files."""
        before = self.log().count(" certificate")
        os.kill(self.pid, signal.SIGHUP)
        wait_until(lambda: self.log().count(" certificate") > before, what="the reload")

    def _is_ready(self) -> bool:
        try:
            return self.get("/healthz", timeout=2).status_code == 200
        except requests.RequestException:
            return False

    def _client_settings(self, *layers: Mapping[str, Any] | None) -> dict[str, Any]:
        tls = {"bootstrap.servers": self.broker, "broker.address.family": "v4", "ssl.ca.location": self.ca}
        return super()._client_settings(
            tls, {"security.protocol": "SASL_SSL" if self.token else "SSL"}, *layers
        )

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        return super().request(method, path, **{"verify": self.ca, **options})

    def cli(
        self, *arguments: str | Path, stdin: str | bytes = b"", status: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {"TARN_SERVER": self.url, "TARN_TOKEN": self.token} | self.client_variables
        command = [str(word) for word in (TARN, *arguments)]
        return clients.run_command(command, stdin, status=status, environment=environment)

    def catalog(self, warehouse: str = "live") -> RestCatalog:
        options: dict[str, Any] = {"s3.region": "us-east-1", "s3.endpoint": self.url, **files.S3_PROPERTIES}
        options["ssl"] = {"cabundle": self.ca}
        return RestCatalog("tarn", uri=self.url, warehouse=warehouse, **options)
