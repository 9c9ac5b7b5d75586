"""Live reads under steady ingest, and the requests that ingest makes."""

import argparse
import itertools
import time
from collections import Counter

import measure
import workload
from harness.s3 import S3Server
from storage.stores import Remote, StoredTarn, remote
from workload import Load, Producer

KINDS = {"append": "", "keyed": "user_id"}
GIB = 1 << 30


def _by_method(counts: Counter[str], per: float) -> str:
    methods = ", ".join(f"{count / per:.1f} {method}" for method, count in counts.most_common())
    return f"{counts.total() / per:.1f} ({methods})"


def _poll(tarn: StoredTarn, options: argparse.Namespace, store: Remote | None) -> str:
    count = round(options.seconds / measure.POLL_SECONDS)
    # The producer is stopped when the polls are done, and by itself soon after that.
    load = Load(options.rate * (5 * options.seconds + 10), seed=2, rate=options.rate)
    seconds = []
    with tarn.running():
        _send_and_commit(tarn, measure.WARM_UP)
        with Producer(tarn.broker, load) as producer:
            while not producer.acknowledged and producer.running:
                time.sleep(measure.POLL_SECONDS)
            if store:
                store.proxy.requests.clear()
            for start in itertools.islice(measure.ticks(), count):
                acknowledged = producer.acknowledged
                rows = tarn.row_count("live")
                seconds.append(time.monotonic() - start)
                if not producer.running or (not tarn.key and rows < measure.WARM_UP.records + acknowledged):
                    raise RuntimeError("the producer stopped early, or live lacked acknowledged records")
            requests = f"; requests for each: {_by_method(store.proxy.counts(), count)}" if store else ""
        p50, p99 = measure.percentiles_ms(seconds)
        return f"p50 {p50:.0f} ms, p99 {p99:.0f} ms, across {tarn.commit_count()} commits{requests}"


def live(server: S3Server, options: argparse.Namespace) -> None:
    print(f"loadTable on live, under {options.rate:,} records a second")
    for kind, key in KINDS.items():
        print(f"  {kind}, local: {_poll(StoredTarn(options.commit_seconds, None, key), options, None)}")
        with remote(server, options.delay_ms / 1000) as store:
            print(f"  {kind}, S3: {_poll(StoredTarn(options.commit_seconds, store, key), options, store)}")


def _send_and_commit(tarn: StoredTarn, load: Load) -> None:
    workload.send(tarn.broker, load)
    tarn.node.flush(tarn.topic)


def requests(server: S3Server, options: argparse.Namespace) -> None:
    print(f"requests for each of {options.commits} small commits")
    for kind, key in KINDS.items():
        with remote(server, options.delay_ms / 1000) as store:
            tarn = StoredTarn(3600, store, key)
            with tarn.running():
                _send_and_commit(tarn, measure.WARM_UP)
                store.proxy.requests.clear()
                for seed in range(options.commits):
                    _send_and_commit(tarn, Load(5000, seed=2 + seed))
                counts = store.proxy.counts()
                print(f"  {kind}: {_by_method(counts, tarn.commit_count() - 1)}")

    load = Load(options.records, seed=2)
    with remote(server, options.delay_ms / 1000) as store:
        tarn = StoredTarn(30, store)
        with tarn.running():
            store.proxy.requests.clear()
            _send_and_commit(tarn, load)
            counts, stored = store.proxy.counts(), store.proxy.sent_bytes() / GIB
            journal = tarn.node.metrics()["tarn_journal_bytes"] / GIB
            print(f"requests for {load.records:,} records at full speed, in {tarn.commit_count()} commits")
            print(f"  for each GiB produced, of {journal:.2f}: {_by_method(counts, journal)}")
            print(f"  for each GiB stored, of {stored:.2f}: {_by_method(counts, stored)}")
            workload.check(tarn.table(), [load])
