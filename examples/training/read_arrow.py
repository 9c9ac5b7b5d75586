"""Reads all samples as Arrow batches, as a training job would."""

import argparse
import os

import pyarrow.compute
from pyiceberg.catalog import load_catalog


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default=os.environ.get("TARN_SERVER", "http://127.0.0.1:8181"))
    options = parser.parse_args()
    catalog = load_catalog("tarn", uri=options.server, warehouse="live")
    scan = catalog.load_table("ml.samples").scan(selected_fields=("features", "label"))
    count = positive = 0
    for batch in scan.to_arrow_batch_reader():
        count += batch.num_rows
        positive += pyarrow.compute.sum(batch["label"], min_count=0).as_py()
    print(f"{count} samples, {positive} positive")


if __name__ == "__main__":
    main()
