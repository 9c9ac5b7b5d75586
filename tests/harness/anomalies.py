"""The history of a transactional workload, and the anomalies that it must not show.

Every record has a value of its own. It goes to the append topic or the keyed one, and a key always goes
to the same partition.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from graphlib import CycleError, TopologicalSorter

APPENDED, KEYED = "appended", "keyed"

Lane = tuple[str, int]  # a topic and a partition
Log = dict[int, int]  # values by offset


class Fate(Enum):
    COMMITTED = "committed"
    FAILED = "failed"  # aborted, refused, or never asked to commit
    UNKNOWN = "unknown"


@dataclass
class Send:
    lane: Lane
    key: int
    value: int
    offset: int | None = None  # once acknowledged


@dataclass
class Unit:
    """A transaction, or one batch outside any."""

    producer: str
    fate: Fate = Fate.FAILED
    sends: list[Send] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    position: int | None = None  # the group offset that it commits
    position_after: int | None = None  # the stable one that its producer found next
    ended: int | None = None  # when its commit was acknowledged, on the history's clock


@dataclass
class Poll:
    """What a read_committed consumer was given, on asking for `start`."""

    lane: Lane
    start: int
    records: list[tuple[int, int]]


@dataclass
class View:
    """The values in a table, a look-up or a changelog."""

    source: str
    topic: str
    values: list[int]
    fresh_at: int | None = None  # it must reflect every commit that was acknowledged before this


@dataclass
class History:
    units: list[Unit] = field(default_factory=list)  # those of one producer in order
    polls: list[Poll] = field(default_factory=list)
    views: list[View] = field(default_factory=list)
    # After the faults have ended and every transaction has:
    committed: dict[Lane, Log] = field(default_factory=dict)
    uncommitted: dict[Lane, Log] = field(default_factory=dict)
    tables: dict[str, dict[Lane, Log]] = field(default_factory=dict)


Anomaly = tuple[str, str]  # its kind, and the evidence


class Checker:
    def __init__(self, history: History) -> None:
        self.history = history
        self.sends = {send.value: send for unit in history.units for send in unit.sends}
        self.writers = {send.value: i for i, unit in enumerate(history.units) for send in unit.sends}
        self.offsets = {value: offset for log in history.committed.values() for offset, value in log.items()}

    def anomalies(self) -> list[Anomaly]:
        checks = (self.writes, self.places, self.order, self.reads, self.wholes, self.cycles, self.tables)
        found = [anomaly for check in checks for anomaly in check()]
        return found + [anomaly for view in self.history.views for anomaly in self.view(view)]

    def is_visible(self, unit: Unit) -> bool:
        return any(send.value in self.offsets for send in unit.sends)

    def writes(self) -> Iterator[Anomaly]:
        for unit in self.history.units:
            logs = self.history.committed if unit.fate is Fate.COMMITTED else self.history.uncommitted
            for send in unit.sends:
                if send.offset is not None and logs[send.lane].get(send.offset) != send.value:
                    yield "lost", f"{send} of {unit.producer}"
        counts = Counter(value for log in self.history.uncommitted.values() for value in log.values())
        yield from (("duplicate", f"{value}") for value, count in counts.items() if count > 1)

    def places(self) -> Iterator[Anomaly]:
        seen = [(poll.lane, record) for poll in self.history.polls for record in poll.records]
        seen += [(lane, record) for lane, log in self.history.committed.items() for record in log.items()]
        for lane, (offset, value) in seen:
            if self.history.uncommitted[lane].get(offset) != value:
                yield "conflict", f"{lane} has had {value} and something else at {offset}"

    def order(self) -> Iterator[Anomaly]:
        last: dict[tuple[str, Lane], int] = {}
        for unit in self.history.units:
            for send in unit.sends:
                if send.offset is not None:
                    if send.offset <= last.get((unit.producer, send.lane), -1):
                        yield "send went back", f"{send} of {unit.producer}"
                    last[unit.producer, send.lane] = send.offset
        for poll in self.history.polls:
            offsets = [offset for offset, _ in poll.records]
            if offsets != sorted({offset for offset in offsets if offset >= poll.start}):
                yield "poll went back", f"{poll}"
            log = self.history.committed[poll.lane]
            if any(at in log for at in set(range(poll.start, max(offsets, default=0))) - set(offsets)):
                yield "poll skipped", f"{poll}"

    def reads(self) -> Iterator[Anomaly]:
        for value in {value for poll in self.history.polls for _, value in poll.records} | set(self.offsets):
            unit = self.history.units[self.writers[value]]
            if unit.fate is Fate.FAILED or value not in self.offsets:
                yield "aborted read", f"{value} of {unit.producer}"

    def wholes(self) -> Iterator[Anomaly]:
        for unit in self.history.units:
            is_visible = self.is_visible(unit)
            if is_visible and not all(send.value in self.offsets for send in unit.sends):
                yield "torn transaction", f"{unit}"
            is_known = unit.position is not None and unit.position_after is not None
            if is_known and (unit.position_after == unit.position) != is_visible:
                yield "torn offsets", f"{unit}"

    def cycles(self) -> Iterator[Anomaly]:
        sources = {i: {self.writers[v] for v in unit.reads} for i, unit in enumerate(self.history.units)}
        try:
            TopologicalSorter(sources).prepare()
        except CycleError as error:
            yield "cycle", f"units {error.args[1]} read each other's writes"

    def tables(self) -> Iterator[Anomaly]:
        for lane, log in self.history.committed.items():
            expected = log
            if lane[0] == KEYED:
                last = {self.sends[value].key: (offset, value) for offset, value in sorted(log.items())}
                expected = dict(last.values())
            for name, table in self.history.tables.items():
                if differences := table.get(lane, {}).items() ^ expected.items():
                    yield "table differs", f"{name} {lane}: {sorted(differences)[:10]}"

    def view(self, view: View) -> Iterator[Anomaly]:
        """A keyed view reflects a record if its key's row is that record or a later one."""
        if strays := [value for value in view.values if value not in self.offsets]:
            yield "table shows uncommitted", f"{view.source}: {strays[:10]}"
            return
        slots = [self.sends[value].key if view.topic == KEYED else value for value in view.values]
        if len(set(slots)) < len(slots):
            yield "table repeats", view.source
        reached = defaultdict(lambda: -1, zip(slots, [self.offsets[v] for v in view.values], strict=True))
        shown = {self.writers[value] for value in view.values}
        for index, unit in enumerate(self.history.units):
            is_due = view.fresh_at is not None and unit.ended is not None and unit.ended < view.fresh_at
            if (index in shown or is_due) and any(
                reached[send.key if view.topic == KEYED else send.value] < self.offsets.get(send.value, -1)
                for send in unit.sends
                if send.lane[0] == view.topic
            ):
                yield "table shows a part" if index in shown else "table is stale", f"{view.source}: {unit}"
