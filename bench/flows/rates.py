"""One query over a backlog of clicks, in tarn and in Flink SQL on Kafka."""

from argparse import Namespace

import measure
from figures import Figures, print_figures
from flows import queries
from flows.engines import Engine, FlinkEngine, TarnEngine
from flows.queries import CLOSING_EVENT, SEED, Query
from workload import TOPIC, Load, send


def _check(engine: Engine, query: Query, records: int) -> int:
    """Gives the number of rows."""
    measure.say(f"{engine.name}: checking the results")
    path = engine.folder / "results.json"
    path.write_bytes(engine.results())
    found, expected = queries.found(query, path), queries.expected(query, records, engine.folder)
    if found != expected:
        raise RuntimeError(f"{engine.name} is wrong: it gave {found}, but the query gives {expected}")
    return found.rows


def _measure(engine: Engine, query: Query, warm_up: int, records: int) -> Figures:
    def used() -> float:
        return sum(engine.settled_cpu_seconds().values())

    with engine.running():
        measure.say(f"{engine.name}: starting {query.title}, on {warm_up:,} events")
        engine.start_job(query)
        send(engine.broker, Load(warm_up, SEED))
        engine.finish_job()
        with engine.job_paused():
            measure.say(f"{engine.name}: sending {records:,} events")
            engine.store_events()
            idle = used()
            send(engine.broker, Load(records, SEED, skipped=warm_up))
            for partition in range(engine.partitions):
                engine.clients.produce(TOPIC, [CLOSING_EVENT], partition=partition)
            engine.store_events()
            stored = used()
        engine.finish_job()
        done = used()
        rows = _check(engine, query, warm_up + records)
    return {
        "the job: records a CPU second": records / (done - stored),
        "with ingest: records a CPU second": records / (done - idle),
        "CPU seconds of the job": done - stored,
        "CPU seconds of ingest": stored - idle,
        "rows of the result, all checked": rows,
    }


def run(query: Query, options: Namespace) -> None:
    engines = {"tarn": TarnEngine(), "flink": FlinkEngine(options.flink_heap)}
    chosen = [engine for name, engine in engines.items() if options.only in (None, name)]
    print_figures(
        f"{query.title}: {options.records:,} events, on {measure.machine()}",
        {engine.name: _measure(engine, query, options.warm_up, options.records) for engine in chosen},
        peer=FlinkEngine.name,
    )
