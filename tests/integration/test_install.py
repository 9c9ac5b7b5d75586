"""The Debian package and `make install`, each with no checkout to lean on."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import Node
from harness.clients import run_command
from harness.environment import CACHE, ROOT, TARN

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600), pytest.mark.local_only("tests the installation")]

ORDERS = [{"id": 1, "price": 3.5}, {"id": 2, "price": 4.0}]
SCAN = """
import json, sys
from pyiceberg.catalog.rest import RestCatalog
table = RestCatalog("tarn", uri=sys.argv[1], warehouse="live").load_table("shop.orders")
print(json.dumps(table.scan(selected_fields=("id", "price")).to_arrow().sort_by("id").to_pylist()))
"""

# Writes to the system's folders go to $1, and vanish with the namespace. No systemd answers there.
PRIVATE_SYSTEM = """
scratch=$1; shift
mount -t tmpfs none "$scratch"
for folder in usr etc var; do
    mkdir "$scratch/$folder" "$scratch/$folder.work"
    layers=lowerdir=/$folder,upperdir=$scratch/$folder,workdir=$scratch/$folder.work
    mount -t overlay none -o "$layers" "/$folder"
done
for hidden in /run "$@"; do mount -t tmpfs none "$hidden"; done
echo ready
read -r _
"""


def run_main_job(node, inside=()):
    node.produce("shop.orders", ORDERS)
    assert json.loads(run_command([*inside, sys.executable, "-c", SCAN, node.url]).stdout) == ORDERS
    assert node.sql("SELECT sum(price) AS total FROM shop.orders") == [{"total": 7.5}]
    node.stop()


@pytest.fixture
def inside(tmp_path):
    """What to put before a command, to run it on a private copy of this system."""
    assert os.geteuid() == 0, "installing a package needs root, even in a namespace"
    (tmp_path / "system").mkdir()
    hidden = [ROOT, *CACHE.glob("duckdb-*")]
    unshare = ["unshare", "--mount", "--propagation", "private"]
    command = [*unshare, "sh", "-ec", PRIVATE_SYSTEM, "-", tmp_path / "system", *hidden]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ["nsenter", "--mount", "--target", str(holder.pid)]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    command = [str(ROOT / "scripts/make-deb"), str(TARN.parent), str(folder)]
    run_command(command, environment=os.environ | {"DPKG_DEB_COMPRESSOR_LEVEL": "0"}, timeout=1800)
    return str(next(folder.glob("tarn_*.deb")))


class ServiceNode(Node):
    """Runs the unit's command, on ports of its own."""

    def serve_arguments(self):
        unit = (ROOT / "packaging/tarn.service").read_text()
        command = next(line for line in unit.splitlines() if line.startswith("ExecStart=")).split()
        return [*command[1:], "--kafka", self.kafka, "--http", self.http]


def test_lintian_finds_nothing(package):
    run_command(["lintian", "--fail-on", "error,warning", package], timeout=1800)


def test_the_package_runs_the_main_job_and_leaves_the_data(package, inside, tmp_path, monkeypatch):
    def run(command):
        done = run_command([*inside, "sh", "-ec", command], timeout=600)
        return done.stdout + done.stderr

    run(f"dpkg --install {package}")
    assert run("systemd-analyze verify tarn.service") == ""
    assert run("systemctl is-enabled tarn.service") == "enabled\n"
    assert "Run a node" in run("man --warnings tarn") and run("man --warnings tarn >/dev/null") == ""
    assert "describe" in run("fish -c 'complete --do-complete \"tarn des\"'")

    as_tarn = [*inside, "setpriv", "--reuid=tarn", "--regid=tarn", "--clear-groups", "--no-new-privs"]
    wrapper = tmp_path / "tarn"
    wrapper.write_text(f'#!/bin/sh\nHOME=/var/lib/tarn exec {shlex.join(as_tarn)} /usr/bin/tarn "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr("harness.node.TARN", wrapper)
    node = ServiceNode(tmp_path / "node")
    try:
        node.start()
        run_main_job(node, inside)
    finally:
        node.close()

    run(f"echo 'memory = 1GiB' >>/etc/tarn/tarn.conf; dpkg --install {package}")
    assert run("tail -n 1 /etc/tarn/tarn.conf") == "memory = 1GiB\n"
    run("dpkg --purge tarn; test ! -e /usr/bin/tarn; test ! -e /etc/tarn")
    assert run("stat -c %U /var/lib/tarn/metastore.db") == "tarn\n"


def test_an_install_from_a_git_url_runs_the_main_job(tmp_path, start_node, monkeypatch):
    """It installs the last commit."""
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    if shutil.which("ccache"):
        environment |= {"CCACHE_BASEDIR": str(clone), "CCACHE_NOHASHDIR": "1"}
        environment |= {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX")}
    run_command(["git", "clone", ROOT.as_uri(), str(clone)], timeout=600)
    run_command(
        ["make", "-C", str(clone), "install", f"PREFIX={prefix}"], environment=environment, timeout=3000
    )
    shutil.rmtree(clone)

    for file in ("man/man1/tarn.1", "zsh/site-functions/_tarn", "bash-completion/completions/tarn"):
        assert "tarn" in Path(prefix, "share", file).read_text()
    monkeypatch.setattr("harness.node.TARN", prefix / "bin/tarn")
    run_main_job(start_node())
