"""A node with its tables on S3, or in a folder apart from its data."""

from pyiceberg.table import StaticTable


def ids(node, s3, topic="t"):
    """As PyIceberg reads them from the store, with no help from the node but the file's name."""
    location = node.get(f"/v1/lake/namespaces/default/tables/{topic}").json()["metadata-location"]
    assert location.startswith(f"{s3.url}/tables/")
    table = StaticTable.from_metadata(location, s3.properties())
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def test_a_table_is_committed_to_s3(s3, start_s3_node):
    node = start_s3_node()
    node.produce("t", [{"id": n} for n in range(100)])
    node.flush("t")
    assert ids(node, s3) == list(range(100))
    assert not list(node.data.rglob("*.parquet"))
    node.restart()
    node.produce("t", [{"id": 100}])
    node.flush("t")
    assert ids(node, s3) == list(range(101))
    node.run("drop", "t")
    node.stop()
    assert list(s3.objects()) == ["tarn-owner.json"]
