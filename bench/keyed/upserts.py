"""The same changes through tarn, with its changelog off and on, and through Kafka and Flink."""

from argparse import Namespace

import measure
from figures import Figures, print_figures
from keyed import orders
from keyed.orders import Changes
from keyed.sinks import KafkaFlink, KeyedSystem, KeyedTarn, cost_figures

WARM_UP_CHANGES = 1000


def _measure(system: KeyedSystem, changes: Changes, reader: orders.Reader) -> Figures:
    warm_up = Changes(changes.keys, 0, WARM_UP_CHANGES, changes.distribution)
    with system.running():
        system.apply(warm_up)
        cost = system.apply(warm_up.then(len(changes) - len(warm_up)))
        table_bytes = system.table_bytes()
        scan = reader.check(system, changes)
    return {
        **cost_figures("changes", cost),
        **{f"CPU seconds of {name}": seconds for name, seconds in cost.cpu_seconds.items()},
        "table, MB": table_bytes / 1e6,
        "scan in Spark, s": scan.seconds,
        "rows, all checked": scan.rows,
    }


def run(options: Namespace) -> None:
    with orders.reader() as reader:
        for distribution in options.distribution or ["uniform", "skewed"]:
            systems = {
                "tarn": KeyedTarn(options.commit_seconds, options.memory, changelog=False),
                "changelog": KeyedTarn(options.commit_seconds, options.memory, changelog=True),
                "flink": KafkaFlink(options.commit_seconds, options.flink_heap, options.flink_parallelism),
            }
            changes = Changes(options.keys, 0, options.keys + options.updates, distribution)
            chosen = [systems[name] for name in options.only or systems]
            heading = f"{len(changes):,} changes over {changes.keys:,} keys, {distribution}"
            print_figures(
                f"{heading}, on {measure.machine()}",
                {system.name: _measure(system, changes, reader) for system in chosen},
                peer=KafkaFlink.name,
            )
