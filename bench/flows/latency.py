"""How long an event takes from the raw table, through a pipeline, into a summary."""

import json
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import measure
from figures import print_figures
from flows.engines import JOB, TarnEngine
from flows.queries import CLOSING_EVENT, PAGES, SEED, pages
from workload import TOPIC, Load, Producer, send

DETAIL, SUMMARY = "bench.detail", "bench.summary"
DETAIL_SQL = f"""
    SELECT c.event_id, c.at, c.user_id, c.action, c.country, c.price, p.department, p.brand
    FROM {TOPIC} c LEFT JOIN {PAGES} p ON p.page = c.page"""
SUMMARY_SQL = f"""
    SELECT time_bucket(INTERVAL 1 MINUTE, "at") AS minute, department, country,
        count(*) AS events, sum(price) AS amount
    FROM {DETAIL} GROUP BY 1, 2, 3"""
WARM_UP_EVENTS = 1000
LOST_SECONDS = 60
MARK = "mark "


def _send_marks(engine: TarnEngine, load: Producer, sent: dict[str, float]) -> None:
    """While the load lasts, sends events that each make a group of their own, to the partitions in turn."""
    producer = engine.node.producer()
    producer.list_topics(TOPIC)
    for now in measure.ticks():
        if not load.running:
            break
        country = f"{MARK}{len(sent)}"
        sent[country] = now
        event = CLOSING_EVENT | {"country": country, "page": pages()[0]["page"]}
        producer.produce(TOPIC, json.dumps(event).encode(), partition=len(sent) % engine.partitions)
    producer.flush()


def _watch(engine: TarnEngine, load: Load) -> list[float]:
    """Gives each mark's seconds from before it is sent to the end of the first query that shows it."""
    query = f"SELECT country FROM {SUMMARY} WHERE country LIKE '{MARK}%' AND department IS NOT NULL"
    sent: dict[str, float] = {}
    seen: dict[str, float] = {}
    with ThreadPoolExecutor() as pool, Producer(engine.broker, load) as producer:
        marking = pool.submit(_send_marks, engine, producer, sent)
        deadline = time.monotonic() + load.records / load.rate + LOST_SECONDS
        for now in measure.ticks():
            rows = json.loads(engine.post("sql", json={"query": query}))["rows"]
            seen = {country: time.monotonic() for [country] in rows} | seen
            if marking.done() and len(seen) == len(sent):
                break
            if now > deadline:
                raise RuntimeError(f"only {len(seen)} of {len(sent)} marks have reached the summary")
        marking.result()
        producer.finish()
    return [seen[country] - start for country, start in sent.items()]


def _check(engine: TarnEngine, events: int) -> None:
    for job in (JOB, SUMMARY):
        engine.await_job(job)
    [row] = engine.node.sql(f"SELECT sum(events)::BIGINT AS events FROM {SUMMARY}")
    if row["events"] != events:
        raise RuntimeError(f"the summary counts {row['events']} events, but there were {events}")


def run(options: Namespace) -> None:
    engine = TarnEngine()
    load = Load(options.rate * options.seconds, SEED, options.rate, skipped=WARM_UP_EVENTS)
    with engine.running():
        engine.create_pages()
        engine.node.run("pipeline", JOB, "--from", TOPIC, "--into", DETAIL, "--sql", DETAIL_SQL)
        engine.node.run("view", SUMMARY, "--materialized", "--sql", SUMMARY_SQL)
        send(engine.broker, Load(WARM_UP_EVENTS, SEED))
        _check(engine, WARM_UP_EVENTS)
        measure.say(f"tarn: sending {options.rate:,} events a second for {options.seconds} s")
        before = sum(engine.cpu_seconds().values())
        waits = _watch(engine, load)
        used = sum(engine.cpu_seconds().values()) - before
        _check(engine, WARM_UP_EVENTS + load.records + len(waits))
    p50, p99 = measure.percentiles_ms(waits)
    figures = {
        "raw to summary, p50, ms": p50,
        "raw to summary, p99, ms": p99,
        "raw to summary, longest, ms": max(waits) * 1000,
        "marked events": len(waits),
        "cores in use, with the reader's queries": used / options.seconds,
    }
    heading = f"three layers at {options.rate:,} events a second, on {measure.machine()}"
    print_figures(heading, {engine.name: figures}, peer="")
