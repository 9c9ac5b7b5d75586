"""A keyed table as a plain dictionary. A row has no entry for a column that is null."""

import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.node import Row

Key = tuple[Any, ...]

AGGREGATES: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "min": min,
    "max": max,
    "first": lambda old, _: old,
    "last": lambda _, new: new,
}


@dataclass(frozen=True)
class Rules:
    merge: str = "replace"
    sequence: str | None = None
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # The columns of each guard.
    aggregates: Mapping[str, str] = field(default_factory=dict)

    def settings(self) -> dict[str, str]:
        settings = {
            "tarn.merge": self.merge,
            "tarn.sequence": self.sequence,
            "tarn.aggregate": ", ".join(f"{column} {how}" for column, how in self.aggregates.items()),
            **{f"tarn.sequence-group.{guard}": ", ".join(columns) for guard, columns in self.groups.items()},
        }
        return {name: value for name, value in settings.items() if value}


def without_nulls(row: Row) -> Row:
    return {
        name: without_nulls(value) if isinstance(value, dict) else value
        for name, value in row.items()
        if value is not None
    }


def _is_below(given: Any, held: Any) -> bool:
    """Null is below every value."""
    return held is not None and (given is None or given < held)


@dataclass
class State:
    """What a snapshot holds."""

    rows: dict[Key, Row] = field(default_factory=dict)
    tombstones: dict[Key, Any] = field(default_factory=dict)  # The sequence of each key's last delete.

    def copy(self) -> "State":
        return State(dict(self.rows), dict(self.tombstones))


class Model:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.state = State()
        # The rows after each change that altered something; None after a delete.
        self.versions: dict[Key, list[Row | None]] = defaultdict(list)
        self._uncommitted: list[Callable[[Model], None]] = []

    @property
    def rows(self) -> dict[Key, Row]:
        return self.state.rows

    def _sequence(self, key: Key) -> Any:
        if key in self.rows and self.rules.sequence:
            return self.rows[key].get(self.rules.sequence)
        return self.state.tombstones.get(key)

    def _set(self, key: Key, row: Row | None) -> None:
        if row == self.rows.get(key):
            return
        self.versions[key].append(row)
        if row is None:
            del self.rows[key]
        else:
            self.rows[key] = row

    def _merge(self, old: Row, record: Row) -> Row:
        given = dict(record)
        for guard, columns in self.rules.groups.items():
            if record.get(guard) is None or _is_below(record[guard], old.get(guard)):
                given = {name: value for name, value in given.items() if name not in (guard, *columns)}
        for name, how in self.rules.aggregates.items():
            if given.get(name) is None:
                given.pop(name, None)
            elif name in old:
                given[name] = AGGREGATES[how](old[name], given[name])
        return old | given

    def upsert(self, key: Key, record: Row) -> None:
        self._uncommitted.append(lambda model: model.upsert(key, record))
        old, is_partial = self.rows.get(key), self.rules.merge == "partial"
        if old and self.rules.merge == "first":
            return
        sequence = self.rules.sequence
        is_ordered = sequence and not (old and is_partial and sequence not in record)
        if sequence and is_ordered and _is_below(record.get(sequence), self._sequence(key)):
            return
        self._set(key, without_nulls(self._merge(old or {}, record) if is_partial else record))

    def delete(self, key: Key, sequence: Any = None) -> None:
        self._uncommitted.append(lambda model: model.delete(key, sequence))
        held = self._sequence(key)
        if sequence is None or not _is_below(sequence, held):
            self.state.tombstones[key] = held if sequence is None else sequence
            self._set(key, None)

    def commit(self) -> State:
        self._uncommitted.clear()
        return self.state.copy()

    def edit(self, state: State) -> None:
        """Puts `state` in place of the last commit's, under the changes since."""
        edited = Model(self.rules)
        edited.state = state.copy()
        for change in self._uncommitted:
            change(edited)
        for key in self.rows.keys() | edited.rows.keys():
            self._set(key, edited.rows.get(key))
        self.state = edited.state
