"""Many commits of skewed upserts with maintenance on, and then scans beside a fresh copy."""

import json
import statistics
import time
from argparse import Namespace

import measure
from figures import Figures, print_figures
from keyed.orders import TOPIC, Changes, Reader
from maintenance.lake import COMMIT_SECONDS, HASH, Lake

FRESH = "bench.fresh"
INTERVALS = 5
SAMPLE_EVERY = 5  # commits
SCANS = 5
QUIET_SECONDS = 4 * COMMIT_SECONDS + 10


def _shape(lake: Lake) -> Figures:
    metadata, summary = lake.metadata("lake"), lake.summary()
    return {
        "data files": int(summary["total-data-files"]),
        "delete files": int(summary["total-delete-files"]),
        "snapshots": len(metadata["snapshots"]),
        "table metadata, KB": len(json.dumps(metadata, separators=(",", ":"))) / 1e3,
    }


def _interval(lake: Lake, shapes: list[Figures], seconds: list[float]) -> Figures:
    p50, p99 = measure.percentiles_ms(seconds)
    return {
        **{f"{title}, mean": statistics.mean(shape[title] for shape in shapes) for title in shapes[0]},
        "files on disk": len(lake.table_files()),
        "on disk, MB": lake.table_bytes() / 1e6,
        "commit p50, ms": p50,
        "commit p99, ms": p99,
    }


def _ingest(lake: Lake, changes: Changes, options: Namespace) -> dict[str, Figures]:
    measure.say(f"{options.commits:,} commits of {options.changes:,} changes")
    intervals, shapes, seconds = {}, [], []
    start = time.monotonic()
    for count, took in enumerate(lake.commit_each(changes, options.changes), 1):
        seconds.append(took)
        if len(seconds) % SAMPLE_EVERY == 1:
            shapes.append(_shape(lake))
        if count * INTERVALS % options.commits < INTERVALS:
            intervals[f"to {count:,}"] = _interval(lake, shapes, seconds)
            shapes, seconds = [], []
        time.sleep(max(0, start + count / options.rate - time.monotonic()))
    return intervals


def _count_failures(lake: Lake) -> float:
    return sum(
        value for name, value in lake.node.metrics().items() if name.startswith("tarn_table_failures_total")
    )


def _scan(lake: Lake, reader: Reader) -> Figures:
    """The two tables take turns, and each one's fastest scan counts."""
    assert lake.sent
    expected = lake.sent.contents()
    locations = {topic: lake.node.table(topic, "lake").metadata_location for topic in (TOPIC, FRESH)}
    in_sql: dict[str, list[float]] = {topic: [] for topic in locations}
    in_spark: dict[str, list[float]] = {topic: [] for topic in locations}
    answers = []
    for _ in range(SCANS):
        for topic, location in locations.items():
            in_spark[topic].append(reader.scan(location, expected))
    for _ in range(SCANS):
        for topic in locations:
            answer, seconds = lake.query(f"SELECT {HASH} FROM {topic}")
            in_sql[topic].append(seconds)
            answers.append(answer)
    if any(answer != answers[0] for answer in answers) or answers[0][0] != expected.rows:
        raise RuntimeError(f"tarn sql is wrong: it gave {answers} for {expected.rows} rows")
    figures = _shape(lake)
    for name, times in (("tarn sql", in_sql), ("Spark", in_spark)):
        kept, fresh = min(times[TOPIC]), min(times[FRESH])
        figures |= {f"{name}, s": kept, f"{name}, fresh, s": fresh, f"{name}, over fresh": kept / fresh}
    return figures


def run(options: Namespace, reader: Reader) -> None:
    lake = Lake(options.format_version)
    inserts = Changes(options.keys, 0, options.keys, "skewed")
    with lake.running():
        lake.apply(inserts)
        lake.set("tarn.maintenance", "true")
        intervals = _ingest(lake, inserts.then(options.commits * options.changes), options)
        lake.set("tarn.maintenance", "false")
        heading = (
            f"{options.commits:,} commits of {options.changes:,} skewed changes over {options.keys:,} keys"
        )
        print_figures(f"{heading}, on {measure.machine()}", intervals, peer="")
        if failures := _count_failures(lake):
            raise RuntimeError(f"{failures:.0f} commits failed:\n{lake.node.log()[-4000:]}")
        print("No commit failed.")

        measure.say("scanning")
        lake.copy_rows(FRESH)
        scans = {"at once": _scan(lake, reader)}
        lake.set("tarn.maintenance", "true")
        time.sleep(QUIET_SECONDS)
        lake.settled_cpu_seconds()
        scans["once quiet"] = _scan(lake, reader)
        print_figures("Scans after the last commit, all checked", scans, peer="")
