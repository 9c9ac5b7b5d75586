"""Shows that the simulation fails without any one sync of the write path.

It finds each call that syncs, and each object that is asked to be durable, in the source. It builds
the simulation once more with a switch at each, and looks for a seed that fails without that sync
alone. A site that no seed reaches, or whose loss no seed notices, is a failure.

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
FAILURE = re.compile(r"^seed (\d+) fails: (.*)", re.M)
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


def call_end(code: str, opening: int) -> int:
    depth = 0
    for at in range(opening, len(code)):
        depth += {"(": 1, ")": -1}.get(code[at], 0)
        if depth == 0:
            return at + 1
    raise ValueError("a call has no end")


def call_start(code: str, argument: int) -> int:
    depth, at = 1, argument
    while depth:
        at -= 1
        depth += {"(": -1, ")": 1}.get(code[at], 0)
    while code[at - 1].isalnum() or code[at - 1] == "_":
        at -= 1
    return at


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
        if not is_call and code[: found.start()].rstrip().endswith("="):
            sites.append(Site(name, found.start(), found.end()))
            continue
        start = found.start() if is_call else call_start(code, found.start())
        sites.append(Site(name, start, call_end(code, code.index("(", start))))
    return sites


def add_switches(path: str, text: str, sites: list[Site]) -> str:
    for site in reversed(sites):
        original = text[site.start : site.end]
        if original == "STORE_DURABLE":  # a value that is kept for a later call
            original = "syncs_are_dropped ? STORE_VOLATILE : STORE_DURABLE"
        switched = f'SWITCHED("{site.name}", {original})'
        text = text[: site.start] + switched + text[site.end :]
    return f'#include "dropped_sync.h"\n#line 1 "{path}"\n{text}'


def build_switched(build: Path) -> list[Site]:
    folder = build / "switched"
    folder.mkdir(exist_ok=True)
    stale = set(folder.iterdir())
    all_sites = []
    for source in sorted((ROOT / "src").rglob("*.c")):
        path, text = str(source.relative_to(ROOT)), source.read_text()
        reason = next((why for part, why in ELSEWHERE.items() if path.startswith(part)), None)
        if reason:
            if CALL.search(text) or DURABLE.search(text):
                print(f"{path}: outside the simulation ({reason})")
        elif sites := find_sites(path, text):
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


def run(program: Path, dropped: list[str], first: int, count: int) -> str:
    environment = os.environ | {"TARN_DROP_SYNC": " ".join(dropped)}
    command = [str(program), "--first", str(first), "--seeds", str(count)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stdout


def blame(program: Path, suspects: list[str], seed: int) -> list[str]:
    """Gives those whose loss alone fails the seed."""
    failure = FAILURE.search(run(program, suspects, seed, 1))
    if not failure:
        return []
    if len(suspects) > 1:
        half = len(suspects) // 2
        return blame(program, suspects[:half], seed) + blame(program, suspects[half:], seed)
    print(f"{suspects[0]}: caught by seed {seed}: {failure[2][:160]}", flush=True)
    return suspects


def hunt(program: Path, sites: list[str], first: int, seeds: int) -> list[str]:
    """Gives the sites that no seed catches. All of those are dropped at once, to find a seed."""
    left, reached, end = list(sites), set(), first + seeds
    while left and first < end:
        output = run(program, left, first, end - first)
        reached |= set(re.findall(r"^reached (.*)", output, re.M))
        failure = FAILURE.search(output)
        if not failure:
            break
        seed = int(failure[1])
        if FAILURE.search(run(program, [], seed, 1)):
            sys.exit(f"seed {seed} fails with every sync too: {failure[2]}")
        caught = blame(program, left, seed)
        left = [site for site in left if site not in caught]
        first = seed + 1
    for site in left:
        print(f"{site}: {'NOT CAUGHT' if site in reached else 'NEVER REACHED'} in {seeds} seeds")
    return left


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seeds", type=int, default=10000, help="the most to run")
    parser.add_argument("only", nargs="*", help="parts of the names of the sites to try")
    options = parser.parse_args()
    sites = [
        site.name
        for site in build_switched(options.build)
        if not options.only or any(part in site.name for part in options.only)
    ]
    program = options.build / "simulation_switched"
    caught_count = len(sites) - len(hunt(program, sites, 1, options.seeds))
    print(f"{caught_count} of {len(sites)} dropped syncs were caught")
    print(f"replay one: TARN_DROP_SYNC=FILE:LINE {program} --seed SEED")
    return 0 if sites and caught_count == len(sites) else 1


if __name__ == "__main__":
    sys.exit(main())
