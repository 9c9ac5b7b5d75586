"""Thousands of tables and connections on one node."""
