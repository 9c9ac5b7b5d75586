"""tarn's memory under one large transaction, and under one ten times as large."""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path

import usage
from cdc.followers import TABLE, Tarn
from cdc.shops import open_shop
from figures import Figures, print_figures
from measure import say


def run_one(database: str, rows: int, folder: Path) -> Figures:
    with ExitStack() as cleanup:
        shop = cleanup.enter_context(open_shop(database, folder / "database"))
        tarn = Tarn(shop, folder / "tarn", cleanup)
        tarn.follow()
        tarn.wait(0)
        snapshots = len(tarn.node.table(TABLE, "lake").snapshots())
        say(f"tarn: one transaction of {rows:,} rows")
        with shop.session() as execute:
            execute(shop.insertion(rows))
        began = time.monotonic()
        tarn.wait(rows)
        worker = tarn.worker_peak_bytes()
        figures = {
            "from its commit to lake, s": time.monotonic() - began,
            "the worker's peak memory, MiB": worker / 2**20,
            "the node's peak memory, MiB": (usage.peak_bytes(tarn.pid) - worker) / 2**20,
            "snapshots that it made": len(tarn.node.table(TABLE, "lake").snapshots()) - snapshots,
        }
        tarn.check(rows)
        return figures


def run(options: argparse.Namespace, folder: Path) -> None:
    sizes = [options.large_rows // 10, options.large_rows]
    columns = {f"{rows:,} rows": run_one(options.database, rows, folder / str(rows)) for rows in sizes}
    print_figures("One transaction", columns, "")
