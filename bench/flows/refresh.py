"""What one incremental refresh of a materialized view costs, as its table grows tenfold."""

import subprocess
from argparse import Namespace

import measure
from figures import Figures, print_figures
from flows.engines import TarnEngine
from flows.queries import SEED, TARGET
from workload import PROGRAMS, TOPIC, Load, send

SESSIONS = f"""
    SELECT session_id, count(*) AS events, sum(duration_ms) AS duration_ms, max("at") AS last_at
    FROM {TOPIC} GROUP BY session_id"""
REFRESHES = 50
EVENTS_PER_REFRESH = 1000
CHANGED_EVENTS = REFRESHES * EVENTS_PER_REFRESH


def _check(engine: TarnEngine, events: int) -> int:
    """Gives the number of groups."""
    [view] = engine.node.sql(f"SELECT count(*) AS groups, sum(events)::BIGINT AS events FROM {TARGET}")
    [table] = engine.node.sql(f"SELECT count(DISTINCT session_id || '') AS groups FROM {TOPIC}")
    if view != table | {"events": events}:
        raise RuntimeError(f"the view has {view}, but the table has {table} and {events} events")
    return int(view["groups"])


def _measure(engine: TarnEngine, changes: list[bytes]) -> Figures:
    engine.await_job(TARGET)
    engine.commit_tables()
    before = sum(engine.settled_cpu_seconds().values())
    for first in range(0, CHANGED_EVENTS, EVENTS_PER_REFRESH):
        engine.add_records(TOPIC, b"".join(changes[first : first + EVENTS_PER_REFRESH]))
        engine.await_job(TARGET, poll_seconds=0.05)
    engine.commit_tables()
    used = sum(engine.settled_cpu_seconds().values()) - before
    return {f"CPU ms for a refresh of {EVENTS_PER_REFRESH:,} events": used * 1000 / REFRESHES}


def run(options: Namespace) -> None:
    # The table's first events again, so that each changes a group which has long been at rest.
    command = [str(word) for word in (PROGRAMS / "generate", CHANGED_EVENTS, SEED)]
    changes = subprocess.check_output(command).splitlines(keepends=True)
    engine = TarnEngine()
    columns: dict[str, Figures] = {}
    with engine.running():
        engine.node.run("view", TARGET, "--materialized", "--sql", SESSIONS)
        sent = 0
        for turn, rows in enumerate((options.rows, options.rows * 10), 1):
            measure.say(f"tarn: refreshing a view of {rows:,} rows")
            send(engine.broker, Load(rows - sent, SEED, skipped=sent))
            sent = rows
            figures = _measure(engine, changes)
            groups = _check(engine, rows + turn * CHANGED_EVENTS)
            columns[f"{rows:,} rows"] = figures | {"groups": groups}
    print_figures(f"an incremental refresh, on {measure.machine()}", columns, peer="")
