"""What integration tests share: a throwaway node on loopback, and stock clients to drive it."""

from harness.clients import duckdb_connection, java_tool, kcat
from harness.node import Node, Row, wait_until

__all__ = ["Node", "Row", "duckdb_connection", "java_tool", "kcat", "wait_until"]
