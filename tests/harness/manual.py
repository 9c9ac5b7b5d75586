"""Runs the lines that a page of the manual shows. Only addresses differ from what a user types."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.clients import run_command
from harness.environment import ROOT, TARN
from harness.node import Node

BLOCK = re.compile(r"^(?:<!-- ([\w ]+) -->\n)?```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)


@dataclass
class Block:
    mark: str  # the comment above it, which keeps `Reader.follow` from running it
    language: str
    code: str
    output: str  # of the `text` block after it


def blocks(page: str, node: Node, pg_port: int = 0, section: str = "") -> list[Block]:
    text = (ROOT / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    text = text.replace("127.0.0.1:9092", node.kafka).replace("127.0.0.1:8181", node.http)
    return [Block(*found) for found in BLOCK.findall(re.sub(r"\b5433\b", str(pg_port), text))]


class Reader:
    """Somebody at a terminal in `folder`. `runners` take a block's code, and give what it prints."""

    def __init__(self, node: Node, folder: Path, pg_port: int = 0) -> None:
        self.node, self.folder, self.pg_port = node, folder, pg_port
        path = os.pathsep.join([str(TARN.parent), os.environ["PATH"]])
        self.variables = {"PATH": path, "TARN_SERVER": node.url}
        self.runners: Mapping[str, Callable[[str], str]] = {
            "sh": lambda code: self.run("sh", "-ec", code.replace("build/tarn", "tarn")),
            "python": lambda code: self.run(sys.executable, "-c", code),
        }

    def run(self, *command: str) -> str:
        environment = os.environ | self.variables
        return run_command(
            ["env", "-C", str(self.folder), *command], environment=environment, timeout=300
        ).stdout

    def follow(self, page: str, section: str = "", **runners: Callable[[str], str]) -> None:
        """Fails unless each block works, and prints the lines that the page shows, in that order."""
        found = [block for block in blocks(page, self.node, self.pg_port, section) if not block.mark]
        assert found, f"{page} has nothing to run"
        for block in found:
            printed = " ".join({**self.runners, **runners}[block.language](block.code).split())
            pattern = ".*".join(re.escape(" ".join(line.split())) for line in block.output.splitlines())
            assert re.search(pattern, printed), f"{page} shows:\n{block.output}but this printed:\n{printed}"
