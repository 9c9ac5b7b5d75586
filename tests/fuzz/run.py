"""Runs fuzz targets one after another, and prints a row for each. `make fuzz` calls it."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from fuzz.paragraphs import DIVIDER, paragraph

SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=32:handle_abort=1", "UBSAN_OPTIONS": "print_stacktrace=1"}
FLAGS = ["-max_len=10000", "-timeout=120", "-malloc_limit_mb=512", "-close_fd_mask=3", "-print_funcs=0"]


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def run_for(command: list[str], seconds: int, log: Path) -> tuple[int, float]:
    """Gives the exit status and the time. That is the processor's, so a busy machine does no less."""
    with log.open("w") as output, subprocess.Popen(command, stderr=output, env=SANITIZERS | os.environ) as it:
        used = 0.0
        while it.poll() is None:
            if (used := processor_seconds(it.pid)) >= seconds:
                it.send_signal(signal.SIGUSR1)  # libFuzzer then stops after the input in hand
            time.sleep(0.2)
    return it.returncode, used


def fuzz(fuzzer: Path, target: str, seconds: int) -> bool:
    corpus = fuzzer.parent / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    log, finding = corpus.with_suffix(".log"), corpus.with_suffix(".finding")
    finding.unlink(missing_ok=True)
    command = [
        str(fuzzer),
        target,
        str(corpus),
        f"-exact_artifact_path={finding}",
        "-print_final_stats=1",
        *FLAGS,
    ]
    status, used = run_for(command, seconds, log)
    progress = re.findall(r"^#(\d+)\s.* cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)
    runs = re.search(r"executed_units: (\d+)", log.read_text(errors="replace"))
    edges = [int(each[1]) for each in progress] or [0]
    print(f"| {target} | {used:.0f} | {int(runs[1]) if runs else 0:,} | {edges[0]:,} | {edges[-1]:,} |")
    if status != 0:
        print(f"\n{target} failed: see {log}.")
    if finding.exists():
        text = finding.with_suffix(".txt")
        text.write_text(paragraph(finding.read_bytes().split(DIVIDER)))
        print(f"To see it again: {fuzzer} {target} {finding}")
        print(f"Once it is fixed, add {text} to tests/fuzz/findings/{target}.txt.\n")
    sys.stdout.flush()
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", type=Path)
    parser.add_argument("targets", nargs="*", help="all of them by default")
    parser.add_argument("--seconds", type=int, default=60, help="of processor time, for each target")
    arguments = parser.parse_intermixed_args()
    known = subprocess.run([arguments.fuzzer], check=True, capture_output=True, text=True).stdout.split()
    if unknown := set(arguments.targets) - set(known):
        parser.error(f"no target {', '.join(sorted(unknown))}. There are: {', '.join(known)}")
    print("| target | CPU seconds | inputs | edges at the start | edges at the end |\n|---|---|---|---|---|")
    results = [fuzz(arguments.fuzzer, target, arguments.seconds) for target in arguments.targets or known]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
