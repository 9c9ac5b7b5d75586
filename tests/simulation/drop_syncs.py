"""Shows that the simulation fails without any one sync of the write path.

It finds each call that syncs, and each object that is asked to be durable, in the source. It builds
the simulation once more with a switch at each, and runs seeds with one switch off at a time. A site
that no seed reaches, or whose loss no seed notices, is a failure.

    drop_syncs.py [--build FOLDER] [--seeds N] [PART_OF_A_SITE'S_NAME ...]
"""

import argparse
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

CALL = re.compile(
    r"(?:\w+(?:->|\.))+sync(?:_folder)?\(|(?<![\w>.])(?:io_sync_\w+|file_sync|f?sync|fdatasync|syncfs)\("
)
DURABLE = re.compile(r"\bSTORE_DURABLE\b")
COMMENT_OR_TEXT = re.compile(r"/\*.*?\*/|//[^\n]*|'(?:\\.|[^'\\])*'|\"(?:\\.|[^\"\\])*\"", re.S)

# Files whose syncs the simulated node does not run. Any other file's sites must all be caught.
ELSEWHERE = {
    "src/base/io_system.c": "the system calls that the simulated machine replaces",
    "src/storage/syncs.c": "only passes on its callers' syncs",
    "src/storage/s3/leftovers.c": "a note of an S3 upload; its loss leaves only unfinished parts",
    "src/node/move.c": "`tarn move`, with the node stopped",
    "src/jobs/move/ferry.c": "`tarn move`, with the node stopped",
    "src/catalog/views.c": "a view's definition",
    "src/jobs/retype/commit.c": "a retype",
    "src/jobs/publish/mirror.c": "publishing to another catalog",
    "src/table/difference.c": "another engine's commit to a keyed table",
    "src/table/tidy_remove.c": "tarn.ttl",
    "src/auth/secrets.c": "the key of stored secrets",
    "src/catalog/label.c": "a label, which only `tarn rebuild` reads",
    "src/node/folder.c": "`tarn restore` and `tarn rebuild`",
    "src/node/rebuild.c": "`tarn rebuild`",
    "src/node/restore.c": "`tarn restore`",
    "src/jobs/backup/": "`tarn backup`",
    "src/erasure/": "`tarn erase`",
    "src/jobs/erase/": "`tarn erase`",
    "src/iceberg/redact.c": "`tarn erase`",
    "src/journal/scrub.c": "`tarn erase`",
}


@dataclass
class Site:
    name: str
    start: int
    end: int
    is_call: bool


def call_end(code: str, opening: int) -> int:
    depth = 0
    for at in range(opening, len(code)):
        depth += {"(": 1, ")": -1}.get(code[at], 0)
        if depth == 0:
            return at + 1
    raise ValueError("a call has no end")


def find_sites(path: str, text: str) -> list[Site]:
    code = COMMENT_OR_TEXT.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)
    sites = []
    for found in sorted([*CALL.finditer(code), *DURABLE.finditer(code)], key=lambda m: m.start()):
        line_start = code.rfind("\n", 0, found.start()) + 1
        is_call = found[0].endswith("(")
        is_definition = not code[line_start].isspace()
        is_comparison = code[: found.start()].rstrip().endswith(("==", "!="))
        if is_definition or (is_comparison and not is_call):
            continue
        name = f"{path}:{code.count(chr(10), 0, found.start()) + 1}"
        name += "+" * sum(site.name.rstrip("+") == name for site in sites)
        end = call_end(code, found.end() - 1) if is_call else found.end()
        sites.append(Site(name, found.start(), end, is_call))
    return sites


def add_switches(path: str, text: str, sites: list[Site]) -> str:
    for site in reversed(sites):
        original = text[site.start : site.end]
        success = "SQLITE_OK" if original.startswith("file_sync") else "true"
        instead = success if site.is_call else "STORE_VOLATILE"
        switched = f'(sync_is_dropped("{site.name}") ? {instead} : {original})'
        text = text[: site.start] + switched + text[site.end :]
    return f'#include "dropped_sync.h"\n#line 1 "{path}"\n{text}'


def build_switched(build: Path) -> list[Site]:
    folder = build / "switched"
    folder.mkdir(exist_ok=True)
    stale = set(folder.iterdir())
    all_sites = []
    for source in sorted((ROOT / "src").rglob("*.c")):
        path, text = str(source.relative_to(ROOT)), source.read_text()
        sites = find_sites(path, text)
        reason = next((why for part, why in ELSEWHERE.items() if path.startswith(part)), None)
        if sites and reason:
            print(f"{path}: {len(sites)} outside the simulation ({reason})")
        elif sites:
            copy, switched = folder / path.replace("/", "_"), add_switches(path, text, sites)
            if not copy.exists() or copy.read_text() != switched:
                copy.write_text(switched)
            stale.discard(copy)
            all_sites += sites
    for copy in stale:
        copy.unlink()
    command = ["cmake", "--build", str(build), "--target", "simulation_switched"]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    if built.returncode:
        sys.exit(built.stdout + built.stderr)
    return all_sites


def run(program: Path, site: str, *options: str) -> str:
    environment = os.environ | {"TARN_DROP_SYNC": site}
    command = [str(program), *options]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stdout


def judge(program: Path, site: Site, seeds: int) -> bool:
    output = run(program, site.name, "--seeds", str(seeds))
    caught = re.search(r"^seed (\d+) fails: (.*)", output, re.M)
    if not caught:
        verdict = "NOT CAUGHT" if "a sync is dropped" in output else "NEVER REACHED"
        print(f"{site.name}: {verdict} in {seeds} seeds", flush=True)
        return False
    if f"seed {caught[1]} passes" not in run(program, "", "--seed", caught[1]):
        print(f"{site.name}: seed {caught[1]} FAILS WITH EVERY SYNC TOO: {caught[2]}", flush=True)
        return False
    print(f"{site.name}: caught by seed {caught[1]}: {caught[2][:160]}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seeds", type=int, default=10000, help="the most for one site")
    parser.add_argument("only", nargs="*", help="parts of the names of the sites to try")
    options = parser.parse_args()
    sites = [
        site
        for site in build_switched(options.build)
        if not options.only or any(part in site.name for part in options.only)
    ]
    program = options.build / "simulation_switched"
    caught_count = sum(judge(program, site, options.seeds) for site in sites)
    print(f"{caught_count} of {len(sites)} dropped syncs were caught")
    print(f"replay one: TARN_DROP_SYNC=FILE:LINE {program} --seed SEED")
    return 0 if sites and caught_count == len(sites) else 1


if __name__ == "__main__":
    sys.exit(main())
