"""A full load, and then a backlog of changes, through each follower."""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import usage
from cdc.followers import Debezium, Follower, Tarn
from cdc.shops import Shop, open_shop
from figures import Figures, print_figures
from measure import say

FOLLOWERS: dict[str, Callable[[Shop, Path, ExitStack], Follower]] = {
    "tarn": Tarn,
    "no-changelog": lambda *place: Tarn(*place, "--set", "tarn.changelog=false"),
    "debezium": Debezium,
}
WARM_UP_CHANGES = 50_000


def cost(
    what: str, shop: Shop, follower: Follower, start: Callable[[], None], count: int, total: int
) -> Figures:
    """`total` counts all rows and changes so far, these included."""
    say(f"{follower.name}: {count:,} {what}")
    usage.reset_peak(follower.pid)
    own, database, began = usage.cpu_seconds(follower.pid), usage.cpu_seconds(shop.pid), time.monotonic()
    start()
    if isinstance(follower, Debezium):  # Its start and its compiler's work are left out.
        follower.wait(total - count // 2)
        count, own, began = total - follower.stored(), usage.cpu_seconds(follower.pid), time.monotonic()
    follower.wait(total)
    figures = {
        f"{what} a CPU second": count / (usage.cpu_seconds(follower.pid) - own),
        f"{what} a second": count / (time.monotonic() - began),
        f"peak memory for {what}, MiB": usage.peak_bytes(follower.pid) / 2**20,
        f"the database's CPU for {what}, s": usage.cpu_seconds(shop.pid) - database,
    }
    follower.check(total)
    return figures


def run_one(name: str, options: argparse.Namespace, folder: Path) -> Figures:
    with ExitStack() as cleanup:
        shop = cleanup.enter_context(open_shop(options.database, folder / "database"))
        shop.fill(options.rows)
        follower = FOLLOWERS[name](shop, folder / name, cleanup)
        total = options.rows
        figures = cost("loaded rows", shop, follower, follower.follow, total, total)
        total += shop.change(WARM_UP_CHANGES)
        follower.wait(total)
        follower.pause()
        changes = shop.change(options.changes)
        return figures | cost("changes", shop, follower, follower.resume, changes, total + changes)


def run(options: argparse.Namespace, folder: Path) -> None:
    columns = {name: run_one(name, options, folder / name) for name in options.only or FOLLOWERS}
    print_figures(f"{options.rows:,} rows, then {options.changes:,} changes", columns, "debezium")
