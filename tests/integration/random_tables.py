"""Seeded random schemas and rows of every Iceberg type, and one form to compare them in.

A row is a dict, a list a list, and a map a list of (key, value) pairs.
"""

import base64
import datetime as dt
import functools
import json
import math
import random
import struct
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

# Each side of every change in how a decimal is stored.
DECIMALS = [f"decimal({p}, {s})" for p, s in [(1, 0), (9, 2), (10, 10), (18, 3), (19, 0), (28, 9), (38, 10)]]
PRIMITIVES = [
    *["boolean", "int", "long", "float", "double", "date", "time", "timestamp", "timestamptz"],
    *["string", "uuid", "binary", "fixed[1]", "fixed[7]", "fixed[20]", *DECIMALS],
]
KEYS = ["string", "int", "long", "date", "uuid", "decimal(9, 2)"]
ODD_NAMES = ["unit price", "a.b", "1st", "größe", "名前", "x-y", 'say "hi"', "MixedCase", "list", "element"]

EPOCH = dt.datetime(1970, 1, 1)
MICROSECOND = dt.timedelta(microseconds=1)
TOP = "\U0010ffff"
EDGE_STRINGS = [
    "",
    " ",
    "\0",
    'a"\\\n',
    "é" * 16,
    "é" * 17,
    "x" * 300,
    "\ud7ff" * 70,
    "\U0001f600" + TOP * 70,
]
EDGE_BINARIES = [b"", b"\0", b"\0" * 17, b"\xff" * 16, b"\xfe" + b"\xff" * 70]
EDGE_REALS = [0.0, -0.0, math.nan, math.inf, -math.inf, 1.5]


@dataclass
class Field:
    name: str
    type: str  # a primitive's name, or struct, list or map
    children: list["Field"] = field(default_factory=list)
    null_share: float = 0.0
    pool: list[Any] = field(default_factory=list)  # if not empty, the only values

    def declaration(self) -> str:
        if self.type == "struct":
            return f"struct<{declare(self.children)}>"
        if self.children:
            return f"{self.type}<{', '.join(child.declaration() for child in self.children)}>"
        return self.type


def declare(fields: Sequence[Field]) -> str:
    """A value for tarn.columns."""
    return ", ".join('"{}" {}'.format(each.name.replace('"', '""'), each.declaration()) for each in fields)


def leaves(fields: Sequence[Field], path: tuple[Field, ...] = ()) -> Iterator[tuple[Field, ...]]:
    """The fields from the top down to each primitive one."""
    for each in fields:
        yield from leaves(each.children, (*path, each)) if each.children else [(*path, each)]


def parameters(type_name: str) -> list[int]:
    return [int(number) for number in type_name[:-1].replace("[", "(").split("(")[1].split(",")]


class Generator:
    def __init__(self, seed: int, primitives: Sequence[str] = PRIMITIVES) -> None:
        self.random = random.Random(seed)
        self.primitives = primitives

    def schema(self) -> list[Field]:
        """Every primitive type, then a few trees."""
        flat = [self.primitive_field(f"p{i}", name) for i, name in enumerate(self.primitives)]
        return flat + self.fields(8, depth=4)

    def fields(self, count: int, depth: int) -> list[Field]:
        names = self.random.sample([*ODD_NAMES, *"cdefghijkl"], count)
        return [self.field(name, depth) for name in names]

    def null_share(self) -> float:
        return self.random.choice([0, 0, 0, 0.02, 0.3, 0.3, 0.98, 1])

    def primitive_field(self, name: str, type_name: str) -> Field:
        pool = [self.primitive(type_name) for _ in range(self.random.choice([0, 0, 1, 3, 40]))]
        return Field(name, type_name, null_share=self.null_share(), pool=pool)

    def field(self, name: str, depth: int) -> Field:
        kind = self.random.choice(["struct", "list", "map", None]) if depth else None
        if kind == "struct":
            children = self.fields(self.random.randint(1, 3), depth - 1)
        elif kind == "list":
            children = [self.field("element", depth - 1)]
        elif kind == "map":
            children = [Field("key", self.random.choice(KEYS)), self.field("value", depth - 1)]
        else:
            return self.primitive_field(name, self.random.choice(self.primitives))
        return Field(name, kind, children, self.random.choice([0, 0, 0.1, 0.4, 0.9]))

    def rows(self, fields: list[Field], count: int) -> list[dict[str, Any]]:
        return [self.value(Field("", "struct", fields)) for _ in range(count)]

    def value(self, of: Field) -> Any:
        if self.random.random() < of.null_share:
            return None
        if of.type == "struct":
            return {child.name: self.value(child) for child in of.children}
        size = self.random.choice([0, 1, 1, 2, 5])
        if of.type == "list":
            return [self.value(of.children[0]) for _ in range(size)]
        if of.type == "map":
            return list({self.value(of.children[0]): self.value(of.children[1]) for _ in range(size)}.items())
        return self.random.choice(of.pool) if of.pool else self.primitive(of.type)

    def integer(self, low: int, high: int) -> int:
        if self.random.random() < 0.03:
            return self.random.choice([low, high, 0, max(low, -1)])
        return self.random.randint(low, high) >> self.random.randrange(high.bit_length())

    def usually(self, value: Any, edges: Sequence[Any]) -> Any:
        return self.random.choice(edges) if self.random.random() < 0.03 else value

    def moment(self) -> dt.datetime:
        low, high = ((end - EPOCH) // MICROSECOND for end in (dt.datetime.min, dt.datetime.max))
        return EPOCH + self.integer(low, high) * MICROSECOND

    def real(self, code: str, edges: list[float]) -> float:
        (number,) = struct.unpack(code, self.random.randbytes(struct.calcsize(code)))
        return float(self.usually(number, EDGE_REALS + edges))

    def text(self) -> str:
        start = self.random.choice(["", "https://example.org/"])
        return start + "".join(self.random.choices("abcXYZ019 é名\U0001f600", k=self.random.randrange(24)))

    def primitive(self, type_name: str) -> Any:
        if type_name.startswith("decimal"):
            precision, scale = parameters(type_name)
            return Decimal(f"{self.integer(1 - 10**precision, 10**precision - 1)}e-{scale}")
        if type_name.startswith("fixed"):
            return self.random.randbytes(*parameters(type_name))
        makers: dict[str, Callable[[], Any]] = {
            "boolean": lambda: self.random.random() < 0.5,
            "int": lambda: self.integer(-(2**31), 2**31 - 1),
            "long": lambda: self.integer(-(2**63), 2**63 - 1),
            "float": lambda: self.real("f", [2.0**-149, 2.0**127 * (2 - 2.0**-23)]),
            "double": lambda: self.real("d", [5e-324, 1.7976931348623157e308]),
            "date": lambda: self.moment().date(),
            "time": lambda: self.moment().time(),
            "timestamp": self.moment,
            "timestamptz": lambda: self.moment().replace(tzinfo=dt.UTC),
            "string": lambda: self.usually(self.text(), EDGE_STRINGS),
            "uuid": lambda: uuid.UUID(bytes=self.random.randbytes(16)),
            "binary": lambda: self.usually(self.random.randbytes(self.random.randrange(24)), EDGE_BINARIES),
        }
        return makers[type_name]()


def to_json(of: Field, value: Any) -> Any:
    """As a producer would send it. Some nulls are sent and others left out."""
    if value is None:
        return None
    if of.type == "struct":
        sent = [child for i, child in enumerate(of.children) if i % 2 or value[child.name] is not None]
        return {child.name: to_json(child, value[child.name]) for child in sent}
    if of.type == "list":
        return [to_json(of.children[0], element) for element in value]
    if of.type == "map":
        return {str(to_json(of.children[0], key)): to_json(of.children[1], item) for key, item in value}
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value) if isinstance(value, uuid.UUID) else value


def comparable(of: Field, value: Any, for_pyiceberg: bool = False) -> Any:
    """One form for every reader's result, in which NaN equals itself and -0.0 is not 0.0.

    Struct fields go by position, since a Parquet file's names may be escaped.
    """
    inner = functools.partial(comparable, for_pyiceberg=for_pyiceberg)
    if value is None:
        # PyIceberg 0.12 rebuilds a list or map of structs without its nulls, whoever wrote the file.
        holds_structs = of.type in ("list", "map") and of.children[-1].type == "struct"
        return [] if for_pyiceberg and holds_structs else None
    if of.type == "struct":
        return [inner(child, item) for child, item in zip(of.children, value.values(), strict=True)]
    if of.type == "list":
        return [inner(of.children[0], element) for element in value]
    if of.type == "map":
        return [(inner(of.children[0], key), inner(of.children[1], item)) for key, item in value]
    if of.type == "uuid":
        return str(uuid.UUID(bytes=value) if isinstance(value, bytes) else value)
    return repr(value) if isinstance(value, float) else value
