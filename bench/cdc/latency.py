"""From a commit in the database to a query of `live` that has it."""

import argparse
import json
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import measure
from cdc.followers import TABLE, Tarn
from cdc.shops import CHANGE_ROWS, Shop, open_shop
from figures import print_figures


def write(shop: Shop, options: argparse.Namespace, unseen: deque[tuple[int, float]]) -> float:
    """Each transaction updates ten rows and inserts ten. Gives the changes a second that it reached."""
    among, began = shop.last_id, time.monotonic()
    count: int = options.seconds * options.rate // (2 * CHANGE_ROWS)
    with shop.session() as execute:
        for number in range(count):
            time.sleep(max(0, began + number * options.seconds / count - time.monotonic()))
            execute(f"BEGIN; {shop.update(among)}; {shop.insertion(CHANGE_ROWS)}; COMMIT")
            unseen.append((shop.last_id, time.monotonic()))
    return count * 2 * CHANGE_ROWS / (time.monotonic() - began)


def newest_id(tarn: Tarn, known: int) -> int:
    query = f"SELECT max(id) AS id FROM {TABLE} WHERE id >= {known}"
    reply = tarn.node.post("/api/v1/sql", json={"query": query})
    if not reply.ok:
        raise RuntimeError(f"the query failed: {reply.text}")
    return int(json.loads(reply.text)["rows"][0][0])


def run(options: argparse.Namespace, folder: Path) -> None:
    unseen: deque[tuple[int, float]] = deque()
    waits = []
    with ExitStack() as cleanup:
        shop = cleanup.enter_context(open_shop(options.database, folder / "database"))
        shop.fill(options.rows)
        tarn = Tarn(shop, folder / "tarn", cleanup)
        tarn.follow()
        tarn.wait(options.rows)
        seen = newest_id(tarn, shop.last_id)
        measure.say(f"tarn: {options.rate:,} changes a second for {options.seconds} s")
        writing = cleanup.enter_context(ThreadPoolExecutor()).submit(write, shop, options, unseen)
        for now in measure.ticks():
            seen = newest_id(tarn, seen)
            while unseen and unseen[0][0] <= seen:
                waits.append(time.monotonic() - unseen.popleft()[1])
            if writing.done() and not unseen:
                break
            if unseen and now - unseen[0][1] > measure.STALL_SECONDS:
                raise RuntimeError(f"tarn is stuck at id {seen:,}")
        rate = writing.result()
        tarn.check(0)
    p50, p99 = measure.percentiles_ms(waits)
    figures = {
        "changes written a second": rate,
        "p50, ms": p50,
        "p99, ms": p99,
        "worst, ms": max(waits) * 1000,
    }
    print_figures(f"From commit to `live`, over {len(waits):,} transactions", {"tarn": figures}, "")
