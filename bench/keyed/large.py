"""More keys than fit in tarn's memory: updates, restarts and a cold page cache, beside Flink."""

import json
import os
import time
from argparse import Namespace
from pathlib import Path

import measure
from figures import Figures, print_figures
from keyed import orders
from keyed.orders import Changes
from keyed.sinks import KafkaFlink, KeyedTarn, cost_figures

PROBE_KEYS = 100  # So many that some are not deleted.


def _evict(folder: Path) -> None:
    """Drops the folder's files from the page cache, which keeps any page that is dirty or mapped."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _restart(tarn: KeyedTarn, cold: bool) -> float:
    """kill -9. Returns the seconds from the next start until a look-up shows a new update."""
    keys = json.dumps([{"id": number} for number in range(PROBE_KEYS)]).encode()
    found = next(row for row in json.loads(tarn.post("lookup", keys)) if row)
    row = {name: found[name] for name in orders.columns()}
    tarn.node.kill()
    if cold:
        _evict(tarn.node.data)

    start = time.monotonic()
    tarn.node.start()
    tarn.post("records", json.dumps(row | {"status": "returned"}).encode())
    [seen] = json.loads(tarn.post("lookup", json.dumps([{"id": row["id"]}]).encode()))
    seconds = time.monotonic() - start

    if seen["status"] != "returned":
        raise RuntimeError(f"a look-up after the restart missed an update: {seen}")
    tarn.post("records", json.dumps(row).encode())
    if tarn.node.metrics()["tarn_index_rebuilds_total"]:
        raise RuntimeError(f"the node rebuilt its index:\n{tarn.node.log()[-2000:]}")
    return seconds


def _measure_tarn(tarn: KeyedTarn, options: Namespace, reader: orders.Reader) -> Figures:
    inserts = Changes(options.keys, 0, options.keys)
    updates = inserts.then(options.updates)
    with tarn.running():
        figures = cost_figures("inserts", tarn.apply(inserts))
        figures |= cost_figures("updates", tarn.apply(updates))
        figures["restart until an update shows, s"] = _restart(tarn, cold=False)
        figures["the same with a cold cache, s"] = _restart(tarn, cold=True)
        figures |= cost_figures("cold updates", tarn.apply(updates.then(options.cold_updates)))
        figures["index on disk, MB"] = (
            sum(p.stat().st_size for p in (tarn.node.data / "index").rglob("*")) / 1e6
        )
        assert tarn.sent
        return figures | {"keys in the table, all checked": reader.check(tarn, tarn.sent).rows}


def _measure_flink(flink: KafkaFlink, options: Namespace, reader: orders.Reader) -> Figures:
    """Its sink never reads the table, so it gets no inserts: only updates, to warm it up."""
    warm_up = Changes(options.keys, options.keys, options.keys + options.updates // 4)
    with flink.running():
        flink.apply(warm_up)
        figures = cost_figures("updates", flink.apply(warm_up.then(options.updates)))
        assert flink.sent
        return figures | {"keys in the table, all checked": reader.check(flink, flink.sent).rows}


def run(options: Namespace) -> None:
    columns = {}
    with orders.reader() as reader:
        for name in options.only or ["tarn", "flink"]:
            if name == "flink":
                flink = KafkaFlink(options.commit_seconds, options.flink_heap, options.flink_parallelism)
                columns[flink.name] = _measure_flink(flink, options, reader)
            else:
                tarn = KeyedTarn(options.commit_seconds, options.memory, changelog=name == "changelog")
                columns[tarn.name] = _measure_tarn(tarn, options, reader)
    heading = f"{options.updates:,} uniform updates over {options.keys:,} keys, memory={options.memory}MiB"
    print_figures(f"{heading}, on {measure.machine()}", columns, peer=KafkaFlink.name)
