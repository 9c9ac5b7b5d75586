"""The benchmark of pipelines and materialized views."""
