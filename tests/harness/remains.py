"""Searches every byte that a node has stored for a marker, through whatever compresses it."""

import contextlib
import io
import re
import struct
import zlib
from collections.abc import Iterator

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from harness.node import Node
from harness.s3 import Place

BATCH_HEADER_BYTES = 61
SNAPPY = 2
XERIAL = b"\x82SNAPPY\x00"


def unsnap(block: bytes) -> bytes:
    size = shift = 0
    for byte in block:
        size |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            break
    return bytes(pa.decompress(block, size, codec="snappy")) if size < 1 << 26 else b""


def snappy_batches(content: bytes) -> Iterator[bytes]:
    """Snappy has no magic number, so this goes by a batch's: version 2, a checksum, its attributes."""
    for found in re.finditer(rb"(?=\x02....\x00[\x02\x0a\x12\x1a])", content, re.DOTALL):
        start = found.start() - 16
        with contextlib.suppress(OSError, struct.error, pa.ArrowException):
            (size,) = struct.unpack_from(">i", content, start + 8)
            body = content[start + BATCH_HEADER_BYTES : start + 12 + size]
            yield unsnap(body[20:] if body.startswith(XERIAL) else body)


def frames(content: bytes) -> Iterator[bytes]:
    """Whatever decompresses from a magic number on: pages and batches, wherever they lie."""
    view = memoryview(content)
    openers = {
        b"\x1f\x8b\x08": lambda rest: zlib.decompressobj(31).decompress(rest),
        b"\x28\xb5\x2f\xfd": lambda rest: zstandard.ZstdDecompressor().decompressobj().decompress(rest),
        b"Obj\x01": lambda rest: repr(avro_records(bytes(rest))).encode(),
    }
    for magic, opener in openers.items():
        for found in re.finditer(re.escape(magic), content):
            with contextlib.suppress(zlib.error, zstandard.ZstdError):
                yield opener(view[found.start() :])  # type: ignore[no-untyped-call]
    for found in re.finditer(re.escape(b"\x04\x22\x4d\x18"), content):
        (size,) = struct.unpack_from(">i", content, found.start() - BATCH_HEADER_BYTES + 8)
        body = content[found.start() : found.start() - BATCH_HEADER_BYTES + 12 + size]
        with contextlib.suppress(OSError):
            yield pa.CompressedInputStream(pa.BufferReader(body), "lz4").read()


def avro_records(content: bytes) -> list[object]:
    """A copy in the cache has other bytes after it."""
    records: list[object] = []
    with contextlib.suppress(ValueError, EOFError, IndexError, StopIteration, zlib.error, MemoryError):
        records.extend(fastavro.reader(io.BytesIO(content)))
    return records


def views(name: str, content: bytes) -> Iterator[bytes]:
    yield name.encode()
    yield content
    yield from frames(content)
    if name.endswith((".log", ".torn")):
        yield from snappy_batches(content)
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        yield repr(pq.ParquetFile(pa.BufferReader(content)).read().to_pylist()).encode()


def stored(node: Node, s3: Place | None) -> Iterator[tuple[str, bytes]]:
    yield "log", node.log_path.read_bytes()
    for path in node.data.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            yield str(path.relative_to(node.data)), path.read_bytes() if path.is_file() else b""
    for key in s3.objects() if s3 else ():
        assert s3
        with contextlib.suppress(s3.client.exceptions.NoSuchKey):
            yield f"s3/{key}", s3.get(key)


def holders(node: Node, marker: str, s3: Place | None = None) -> list[str]:
    """The files, folders and objects that have it, in their bytes or in their names."""
    wanted = marker.encode()
    return sorted(
        name for name, content in stored(node, s3) if any(wanted in v for v in views(name, content))
    )
