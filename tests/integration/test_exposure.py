"""Addresses beyond loopback. Each node runs in a network namespace of its own, which reaches nothing."""

import os
import signal
import subprocess

import pytest

from harness import wait_until
from harness.environment import TARN

ALLOW = ["--set", "allow-unauthenticated-access=true"]
PORTS = ["--kafka", "--http", "--pg"]


@pytest.fixture
def serve(tmp_path):
    def run(*flags, **variables):
        """Gives the status and the log of a node that is stopped as soon as it is ready."""
        own = [
            "unshare",
            "-rn",
            "sh",
            "-c",
            'ip link set lo up && ip address add 10.9.9.9/32 dev lo && exec "$@"',
        ]
        log = tmp_path / "log"
        with log.open("w") as out:
            command = [*own, "-", TARN, "serve", "--data", tmp_path / "data", *flags]
            process = subprocess.Popen(command, stderr=out, env=os.environ | variables)
        try:
            wait_until(lambda: process.poll() is not None or "is ready" in log.read_text())
            process.send_signal(signal.SIGTERM)
            return process.wait(30), log.read_text()
        finally:
            process.kill()

    return run


@pytest.mark.parametrize("port", PORTS)
def test_a_node_with_no_user_refuses_them_unless_told(serve, port):
    for address in ("0.0.0.0:7000", "10.9.9.9:7000"):
        status, log = serve(port, address)
        assert status == 1 and f"{port} {address} is open to other machines" in log
        assert "TARN_ADMIN_PASSWORD" in log and ALLOW[1] in log
    status, log = serve(port, "0.0.0.0:7000", *ALLOW)
    assert status == 0 and "has no authentication" in log
    status, log = serve(port, "127.0.0.2:7000")
    assert status == 0 and " warn " not in log


def test_a_node_with_a_user_takes_them_and_warns_without_tls(serve):
    everywhere = [word for number, port in enumerate(PORTS) for word in (port, f"0.0.0.0:700{number}")]
    for variables in ({"TARN_ADMIN_PASSWORD": "a long password"}, {}):
        status, log = serve(*everywhere, **variables)
        assert status == 0 and log.count("has no TLS") == len(PORTS)
