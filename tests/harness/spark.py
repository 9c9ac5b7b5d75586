"""Spark with the Iceberg runtime, as an outside reader. Only slow tests import this."""

import itertools
import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from harness.environment import jars
from harness.node import Node, Row


class Spark:
    """One local session, which serves any number of nodes in turn."""

    def __init__(self, folder: Path, heap: str = "1g") -> None:
        os.environ["PYSPARK_PYTHON"] = sys.executable
        settings = {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": heap,
            "spark.driver.extraClassPath": f"{jars('spark')}/*",
            "spark.local.dir": str(folder),
            # Serves reads by path, and would otherwise start a Hive metastore.
            "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.default_iceberg.type": "hadoop",
            "spark.sql.catalog.default_iceberg.warehouse": str(folder / "warehouse"),
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(folder / "warehouse"),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        self.session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
        self._serial = itertools.count()

    def catalog(self, node: Node, warehouse: str = "live") -> str:
        """Registers a warehouse and returns its catalog's name: a new one, as Spark keeps old ones."""
        options = {"type": "rest", "uri": node.url, "warehouse": warehouse, "cache-enabled": "false"}
        return self.register(options, warehouse)

    def register(self, options: dict[str, str], stem: str = "other") -> str:
        """The same for any Iceberg catalog."""
        name = f"{stem}_{next(self._serial)}"
        self.session.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
        for option, value in options.items():
            self.session.conf.set(f"spark.sql.catalog.{name}.{option}", value)
        return name

    def sql(self, query: str) -> list[Row]:
        return [row.asDict(recursive=True) for row in self.session.sql(query).collect()]
