"""Apache Iceberg's REST Compatibility Kit, against warehouse `lake`."""

import re
from xml.etree import ElementTree

import pytest

from harness.clients import JAVA_QUICK_START, run_command
from harness.environment import ROOT, jars

SWITCHES = {
    "rck.local": "false",
    "rck.requires-namespace-create": "true",
    "rck.supports-names-with-dot": "true",
    "warehouse": "lake",
}
CLASSES = ["RestKit", "org.apache.iceberg.rest.RESTCompatibilityKitViewCatalogTests"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.local_only("the kit makes and moves local files")
def test_the_kit_passes(start_node, tmp_path):
    files, classes = tmp_path / "files", tmp_path / "classes"
    files.mkdir()
    node = start_node("--set", f"storage.roots={files}")
    path = f"{jars('rest-kit')}/*:{classes}"
    run_command(["javac", "-proc:none", "-cp", path, "-d", classes, ROOT / "tests/harness/RestKit.java"])

    properties = SWITCHES | {"uri": node.url, "java.io.tmpdir": files}
    java = [
        "java",
        *JAVA_QUICK_START,
        "-cp",
        path,
        *(f"-D{name}={value}" for name, value in properties.items()),
    ]
    launcher = ["org.junit.platform.console.ConsoleLauncher", "execute", f"--reports-dir={tmp_path}"]
    selection = [f"--select-class={name}" for name in CLASSES]
    done = run_command([*java, *launcher, "--details=none", *selection], status=None, timeout=540)

    report = tmp_path / "TEST-junit-jupiter.xml"
    assert report.exists(), done.stdout + done.stderr
    cases = list(ElementTree.parse(report).iter("testcase"))
    failures = {
        case.get("name"): fault.text[:1500]
        for case in cases
        for fault in case
        if fault.tag in ("failure", "error")
    }
    assert not failures, "\n\n".join(f"{name}: {text}" for name, text in failures.items())
    assert done.returncode == 0, done.stdout
    left_out = {case.get("name").removesuffix("()") for case in cases if case.find("skipped") is not None}
    assert left_out == set(re.findall(r"^- `(\w+)`$", (ROOT / "docs/catalog.md").read_text(), re.MULTILINE))
    assert len(cases) == 157
