"""Compaction and sorting by tarn and by Spark, from the same snapshot, and what a range then reads."""

import json
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import measure
import usage
from figures import Figures, print_figures
from keyed.orders import TOPIC, Changes, Reader
from maintenance.lake import HASH, Lake

SORT_KEY = "customer_id"
RANGE_STARTS = (0.1, 0.37, 0.62, 0.9)
RANGE_SHARE = 0.01
CATALOG = "default_iceberg"  # The harness's Hadoop catalog.


def _cost(cpu_seconds: Callable[[], float], work: Callable[[], object]) -> Figures:
    before, start = cpu_seconds(), time.monotonic()
    work()
    wall_seconds = time.monotonic() - start
    return {"CPU seconds": cpu_seconds() - before, "seconds": wall_seconds}


def _fork(lake: Lake, reader: Reader, name: str) -> Path:
    """A table of Spark's own that has the same files, and gets its new ones elsewhere."""
    folder = (
        Path(reader.spark.session.conf.get(f"spark.sql.catalog.{CATALOG}.warehouse") or "") / "bench" / name
    )
    (folder / "metadata").mkdir(parents=True)
    metadata = lake.metadata("lake") | {"location": str(folder), "metadata-log": []}
    (folder / "metadata" / "v1.metadata.json").write_text(json.dumps(metadata))
    (folder / "metadata" / "version-hint.text").write_text("1")
    return folder


def _rewrite_in_spark(lake: Lake, reader: Reader, name: str, strategy: str) -> Figures:
    assert lake.sent
    measure.say(f"Spark: {name}")
    folder = _fork(lake, reader, name)
    arguments = f"table => 'bench.{name}', strategy => '{strategy}', options => map('rewrite-all', 'true')"
    call = f"CALL {CATALOG}.system.rewrite_data_files({arguments})"
    figures = _cost(lambda: usage.cpu_seconds(reader.spark_pid()), lambda: reader.spark.sql(call))
    reader.scan(str(folder), lake.sent.contents())
    sizes = [path.stat().st_size for path in (folder / "data").rglob("*.parquet")]
    return figures | {"files": len(sizes), "MB": sum(sizes) / 1e6}


def _rewrite_in_tarn(lake: Lake, reader: Reader) -> Figures:
    assert lake.sent
    measure.say("tarn: compact")
    figures = _cost(lambda: sum(lake.settled_cpu_seconds().values()), lambda: lake.post("compact", b"{}"))
    reader.scan(lake.table().metadata_location, lake.sent.contents())
    summary = lake.summary()
    if int(summary["total-delete-files"]):
        raise RuntimeError(f"tarn has left delete files: {summary}")
    return figures | {"files": int(summary["total-data-files"]), "MB": int(summary["total-files-size"]) / 1e6}


def _compare(heading: str, tarn: Figures, spark: Figures) -> None:
    tarn["share of Spark's CPU"] = tarn["CPU seconds"] / spark["CPU seconds"]
    print_figures(f"{heading}, on {measure.machine()}", {"tarn": tarn, "Spark": spark}, peer="")


def _choose_ranges(lake: Lake) -> list[str]:
    shares = [share for start in RANGE_STARTS for share in (start, start + RANGE_SHARE)]
    ends, _ = lake.query(
        f"SELECT {', '.join(f'quantile_disc({SORT_KEY}, {share})' for share in shares)} FROM {TOPIC}"
    )
    return [
        f"SELECT {HASH} FROM {TOPIC} WHERE {SORT_KEY} >= {low} AND {SORT_KEY} < {high}"
        for low, high in zip(ends[::2], ends[1::2], strict=True)
    ]


def _read_ranges(lake: Lake, queries: list[str]) -> tuple[list[object], Figures]:
    table_bytes = int(lake.summary()["total-files-size"])
    answers, shares = [], []
    for query in queries:
        before = usage.bytes_read(lake.node.pid)
        answers.append(lake.query(query)[0])
        shares.append(100 * (usage.bytes_read(lake.node.pid) - before) / table_bytes)
    return answers, {"bytes read, mean %": sum(shares) / len(shares), "bytes read, most %": max(shares)}


def run(options: Namespace, reader: Reader) -> None:
    lake = Lake(options.format_version)
    inserts = Changes(options.keys, 0, options.keys, "skewed")
    step, commits = 5 * options.changes, max(options.commits // 10, 1)
    with lake.running():
        lake.apply(inserts)
        list(lake.commit_each(inserts.then(commits * step), step))
        summary = lake.summary()
        table = f"{summary['total-data-files']} data files and {summary['total-delete-files']} delete files"
        # The first run is mostly there for the JVM to compile its code.
        runs = [_rewrite_in_spark(lake, reader, name, "binpack") for name in ("cold", "warm")]
        spark = min(runs, key=lambda figures: figures["CPU seconds"])
        _compare(f"Compaction of {table}", _rewrite_in_tarn(lake, reader), spark)

        queries = _choose_ranges(lake)
        answers, unsorted = _read_ranges(lake, queries)
        lake.set("tarn.sort-by", SORT_KEY)
        spark = _rewrite_in_spark(lake, reader, "sorted", "sort")
        _compare(f"Sorting by {SORT_KEY}", _rewrite_in_tarn(lake, reader), spark)
        sorted_answers, when_sorted = _read_ranges(lake, queries)
        if sorted_answers != answers:
            raise RuntimeError(f"ranges have {sorted_answers} when sorted, and had {answers}")
        heading = f"All columns of a 1% range of {SORT_KEY}, in tarn sql"
        print_figures(heading, {"unsorted": unsorted, "sorted": when_sorted}, peer="")
