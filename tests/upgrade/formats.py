"""The versions of stored formats: in the docs, in the source, and in a node's files."""

import json
import re
import shutil
import sqlite3
import struct
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from harness.environment import ROOT

Version = tuple[str, int]

# These last only while their work is under way, so no archive has them. Think again about a new version.
FLEETING = {("difference", 1), ("rewrite", 1), ("upload-note", 1), ("erasure-findings", 1)}

# Every constant in src/ that is called VERSION, or is a magic with a number. None is no format of tarn's.
CONSTANTS = {
    "auth/record.c RECORD_VERSION": "users",
    "auth/secrets.c SEALED_VERSION": "secret",
    "catalog/column_notes.c COLUMN_NOTES_VERSION": "column-notes",
    "catalog/label.h LABEL_VERSION": "label",
    "catalog/macros.c FACT_VERSION": "macro",
    "catalog/view_reads.c FACT_VERSION": "view-reads",
    "catalog/view_topics.c FACT_VERSION": "view-topic",
    "cdc/captures.c ROW_VERSION": "cdc-job",
    "erasure/erasures.c ROW_VERSION": "erasure-job",
    "flows/check.h CHECK_RECORD_VERSION": "check",
    "flows/internal.h FLOW_ROW_VERSION": "flow-job",
    "formats/packed_change.h PACKED_CHANGE_VERSION": "cdc-record",
    "iceberg/view_metadata.c FORMAT_VERSION": "iceberg-view",
    "index/version.c FORMAT_VERSION": "key-index",
    "jobs/backup/archive.h ARCHIVE_VERSION": "backup",
    "jobs/cdc/mysql/chunk.c CURSOR_VERSION": "cdc-progress",
    "jobs/cdc/progress.c PROGRESS_VERSION": "cdc-progress",
    "jobs/compact/label.c VERSION": "compacted-name",
    "jobs/erase/findings.c FINDINGS_VERSION": "erasure-findings",
    "jobs/flow/feed/feed.c POSITION_VERSION": "flow-position",
    "jobs/flow/view/grouping.c STATE_VERSION": "view-state",
    "jobs/flow/view/refresh.c NOTE_VERSION": "view-state",
    "jobs/redrive/redrive.c NOTES_VERSION": "redrive",
    "jobs/upkeep/notices.c NOTICE_VERSION": "expiry-notice",
    "journal/checkpoint.c CHECKPOINT_VERSION": "checkpoint",
    "journal/format.h FRAME_VERSION": "journal-frame",
    "journal/index.c INDEX_VERSION": "journal-index",
    "journal/parcel.c PARCEL_VERSION": "offloaded-object",
    "journal/shelves.c LIST_VERSION": "offloaded-list",
    "kafka/owners.c CLAIM_VERSION": "owner",
    "metastore/metastore.h METASTORE_VERSION": "metastore",
    "mirror/mirrors.c ROW_VERSION": "mirror-job",
    "parquet/footer.c FORMAT_VERSION": None,
    "scheduler/saving.c PROGRESS_VERSION": "job-progress",
    "storage/claim.c MARKER_VERSION": "storage-owner",
    "storage/s3/leftovers.c NOTE_VERSION": "upload-note",
    "stream/internal.h ENTRY_VERSION": "journal-entry",
    "stream/salvage.c SEED_STATE_VERSION": None,
    "stream/state.c STATE_VERSION": "stream-state",
    "table/alter.c ALTER_VERSION": "alter",
    "table/commit.h WRITER_STATE_VERSION": "writer-state",
    "table/difference.c TARNDIF": "difference",
    "table/ledger_state.c LEDGER_STATE_VERSION": "ledger",
    "table/rewrite_format.c TARNRWR": "rewrite",
    "table/tombstones.c TARNTMB": "tombstones",
    "table/tombstones_history.c GAPS_VERSION": "tombstone-gaps",
    "table/watermark.c MARK_VERSION": "watermark-mark",
}


def in_source() -> dict[str, int]:
    """By the names in CONSTANTS."""
    pattern = re.compile(
        r'\b(?!REFUSAL_|KAFKA_|API_)(\w*VERSION) = (\d+)\b|#define \w*MAGIC "(TARN[A-Z]+)(\d+)"'
    )
    return {
        f"{file.relative_to(ROOT / 'src')} {match[1] or match[3]}": int(match[2] or match[4])
        for file in (ROOT / "src").rglob("*.[ch]")
        for match in pattern.finditer(file.read_text())
    }


def in_docs() -> set[Version]:
    section = (ROOT / "docs" / "formats.md").read_text().split("\n## Versions\n")[1].split("\n#")[0]
    found = set()
    for row in [line for line in section.splitlines() if line.startswith("|")][2:]:
        keys = re.findall(r"`([a-z-]+)` (\d+(?: or \d+)*)", row.split("|")[2])
        assert keys, f"this row has no key, such as `metastore` 3: {row}"
        found |= {(key, int(number)) for key, numbers in keys for number in numbers.split(" or ")}
    return found


# ---- In a node's files ----

# A glob, and a pattern whose group is the version: in digits, or else in little-endian bytes.
IN_FILES = {
    "adopted": ("**/*.metadata.json", rb'"tarn-adopted":\{"version":(\d+)'),
    "backup": ("backup/tarn-backup.jsonl", rb'^\{"version":(\d+)'),
    "checkpoint": ("*/journal/checkpoint", rb"^TRNC(....)"),
    "deletion-vector": ("**/*.puffin", rb"deletion-vector-v(\d+)"),
    "expiry-notice": ("**/expired/*.json", rb'"version": ?(\d+)'),
    "iceberg": ("**/tables/**/*.metadata.json", rb'"format-version":(\d+)'),
    "iceberg-view": ("**/views/**/*.metadata.json", rb'"format-version":(\d+)'),
    "journal-frame": ("*/journal/*.log", rb"^TRNJ....(....)"),
    "journal-index": ("*/journal/*.index", rb"^TRNI(....)"),
    "key-index": ("*/index/*/version-*", rb"^tarn-idx(....)"),
    "label": ("**/*.metadata.json", rb'"tarn-label":\{"version":(\d+)'),
    "ledger": ("*/index/*/version-*", rb"^tarn-idx.....\d+ \d+[\x80-\xff]*[\x00-\x7f](.)"),
    "offloaded-list": ("*/journal/offloaded-*", rb"^TRNL(....)"),
    "offloaded-object": ("**/offloaded/*/*.log", rb"TRNO(....)"),
    "publication": ("**/*.metadata.json", rb'"tarn-publication.digest":"(\d+):'),
    "route-places": ("**/*.metadata.json", rb'"key_v(\d+)"'),
    "storage-owner": ("lake/tarn-owner.json", rb'"version": (\d+)'),
    "tombstone-gaps": ("**/*.metadata.json", rb'"tarn-tombstones":\{"version":(\d+)'),
    "tombstones": ("**/*.tombstones", rb"^TARNTMB(\d)"),
}
FACTS = {"subject": "registry", "user": "users", "macro": "macro", "group-owner": "owner"} | {
    kind: kind for kind in ("view-reads", "view-topic")
}
JOBS = {"cdc": "cdc-job", "flow": "flow-job", "mirror": "mirror-job", "erasure": "erasure-job"}
# A member that only this kind of JSON in the journal has.
IN_ENTRIES = {
    "changes": "alter",
    "action": "watermark-mark",
    "runs": "check",
    "letters": "redrive",
    "is_keyed": "flow-position",
    "pages": "view-state",
    "applied_us": "cdc-progress",
}
ALTER, OFFSETS, NOTES, ROSTER = 2, 6, 12, 13


def _in_metastore(data: Path) -> Iterator[Version]:
    with tempfile.TemporaryDirectory() as folder:
        for file in data.glob("metastore.db*"):
            shutil.copy(file, folder)
        with closing(sqlite3.connect(f"{folder}/metastore.db")) as database:
            yield "metastore", database.execute("PRAGMA user_version").fetchone()[0]
            facts = database.execute("SELECT kind, value FROM facts").fetchall()
            jobs = database.execute("SELECT kind, definition, progress FROM jobs").fetchall()
            topics = database.execute("SELECT settings, writer_state FROM topics").fetchall()
    for kind, value in facts:
        if kind in FACTS:
            yield FACTS[kind], json.loads(value).get("format") or json.loads(value)["version"]
    for kind, definition, progress in jobs:
        yield "job-progress", json.loads(progress)["version"]
        yield from (("secret", int(number)) for number in re.findall(r'"sealed":(\d+)', definition))
        if kind in JOBS:
            yield JOBS[kind], json.loads(definition)["version"]
    for settings, state in topics:
        if state:
            yield "writer-state", json.loads(state)["version"]
        if notes := json.loads(settings).get("tarn.column-notes"):
            yield "column-notes", json.loads(notes)["version"]


def entries(segment: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The type, version and payload of each."""
    at = 0
    while segment[at : at + 4] == b"TRNJ":
        end = at + 36 + struct.unpack_from("<I", segment, at + 12)[0]
        at += 36
        while at < end:
            size, kind, version = struct.unpack_from("<IBB", segment, at + 4)
            yield kind, version, segment[at + 64 : at + 64 + size]
            at += 64 + size


def _objects(payload: bytes) -> Iterator[Any]:
    text = payload.decode("latin-1")
    for match in re.finditer(r'\{"\w+":', text):
        with suppress(ValueError):
            if "version" in (found := json.JSONDecoder().raw_decode(text, match.start())[0]):
                yield found


def state_offset(checkpoint: bytes) -> int:
    at = 36
    for _ in range(struct.unpack_from("<I", checkpoint, 32)[0]):
        at += 48 + struct.unpack_from("<I", checkpoint, at + 44)[0]
    return at


def _in_journal(data: Path) -> Iterator[Version]:
    checkpoint = (data / "journal" / "checkpoint").read_bytes()
    yield "stream-state", struct.unpack_from("<I", checkpoint, state_offset(checkpoint))[0]
    for segment in data.glob("journal/*.log"):
        for kind, version, payload in entries(segment.read_bytes()):
            yield "roster" if kind == ROSTER else "journal-entry", version
            if kind == OFFSETS and (
                note := re.search(rb"tarn-mirror.*?(\d):\d+:[0-9a-f]+", payload, re.DOTALL)
            ):
                yield "mirror-note", int(note[1])
            for each in _objects(payload) if kind in (ALTER, NOTES) else ():
                yield from ((key, each["version"]) for member, key in IN_ENTRIES.items() if member in each)


def in_folder(root: Path) -> set[Version]:
    """But for the formats of records, which a consumer finds."""
    found = {*_in_metastore(root / "tarn"), *_in_journal(root / "tarn")}
    for key, (glob, pattern) in IN_FILES.items():
        for file in root.glob(glob):
            if match := re.search(pattern, file.read_bytes(), re.DOTALL):
                text = match[1]
                found.add((key, int(text) if text.isdigit() else int.from_bytes(text, "little")))
    names = (re.search(r"[0-9a-f]{8}-[0-9a-f]{4}-(\d)", file.name) for file in root.rglob("*.parquet"))
    return found | {("compacted-name", int(name[1])) for name in names if name and name[1] != "4"}


def by_key(versions: set[Version]) -> dict[str, list[int]]:
    grouped = defaultdict(list)
    for key, number in sorted(versions):
        grouped[key].append(number)
    return dict(grouped)
