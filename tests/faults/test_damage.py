"""What a start makes of journal files that are torn, damaged or missing."""

import re

import pytest

pytestmark = pytest.mark.unmaintained

RECORDS = [{"id": number, "text": f"marker {number} " + "x" * 1000} for number in range(300)]


@pytest.fixture
def stopped(start_node):
    """A node that was stopped with its records in several segments."""
    node = start_node("--set", "journal.segment-bytes=64KiB")
    node.produce("events", RECORDS, {"batch.num.messages": 10})
    node.stop()
    return node


def segments(node):
    return sorted((node.data / "journal").glob("*.log"))


def damage(path, text):
    """Changes the first byte of `text` in the file, and gives its offset."""
    data = bytearray(path.read_bytes())
    offset = data.index(text)
    data[offset] ^= 1
    path.write_bytes(data)
    return offset


def refusal(node):
    with pytest.raises(RuntimeError, match="exited with 1") as raised:
        node.start()
    return str(raised.value)


def test_damage_stops_the_node_with_file_and_offset(stopped):
    last = segments(stopped)[-1]
    intact = last.read_bytes()
    offset = damage(last, b"marker 299 ")
    damaged = last.read_bytes()
    named = re.search(rf'"{re.escape(str(last))}" is damaged at offset (\d+)', refusal(stopped))
    assert named and int(named[1]) == intact.rindex(b"TRNJ", 0, offset)
    assert last.read_bytes() == damaged

    last.write_bytes(intact)
    stopped.start()
    assert len(stopped.consume("events")) == len(RECORDS)


def test_missing_segment_stops_the_node(stopped):
    victim = segments(stopped)[1]
    victim.unlink()
    assert f'{victim.name[:16]}-*.log" is missing' in refusal(stopped)


def test_torn_tail_is_set_aside(stopped):
    last = segments(stopped)[-1]
    with last.open("ab") as file:
        file.write(b"TRNJ half a frame")
    stopped.start()
    assert last.with_suffix(".torn").read_bytes().endswith(b"TRNJ half a frame")
    stopped.produce("events", [{"id": len(RECORDS)}])
    stopped.restart()
    assert [row["id"] for row in stopped.rows("events")] == list(range(len(RECORDS) + 1))


def test_indexes_can_be_deleted(stopped):
    indexes = list((stopped.data / "journal").glob("*.index"))
    assert len(indexes) > 2
    for index in indexes:
        index.unlink()
    stopped.start()
    assert [message.offset() for message in stopped.consume("events")] == list(range(len(RECORDS)))


@pytest.mark.unmaintained
@pytest.mark.local_only("S3 keeps checksums of its own")
def test_compaction_does_not_give_a_damaged_value_a_good_checksum(node):
    node.create("t", {"write.parquet.compression-codec": "uncompressed"})
    for number in range(6):
        node.produce("t", [{"text": text} for text in ("a", f"marked {number}", "z")])
        node.flush("t")
    [path] = [path for path in node.store.glob("tables/**/*.parquet") if b"marked 3" in path.read_bytes()]
    good = path.read_bytes()
    path.write_bytes(good.replace(b"marked 3", b"marked 9"))
    refusal = node.cli("compact", "t", status=1).stderr
    assert path.name in refusal and "fails its checksum" in refusal
    path.write_bytes(good)
    node.run("compact", "t")
    assert node.get("/api/v1/tables/t").json()["files"] == 1
    assert node.sql("SELECT count(*) AS n FROM t WHERE text = 'marked 3'") == [{"n": 1}]
