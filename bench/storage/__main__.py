"""Measures tables on a real S3 server with a delay added to each request. See docs/benchmarks.md."""

import argparse

import measure
from storage import ingest, queries, stores

MODES = {"live": ingest.live, "requests": ingest.requests, "queries": queries.queries}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench-storage", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--only", choices=MODES, action="append", help="may repeat")
    parser.add_argument("--delay-ms", type=float, default=30, help="added to each request")
    parser.add_argument("--rate", type=int, default=50_000, help="records a second, for live")
    parser.add_argument("--seconds", type=int, default=30, help="polls, in tens, for live")
    parser.add_argument("--commit-seconds", type=int, default=5, help="the commit interval, for live")
    parser.add_argument("--commits", type=int, default=20, help="for requests and queries")
    parser.add_argument("--records", type=int, default=4_000_000, help="for requests and queries")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    with measure.program(), stores.s3_server() as server:
        print(f"{options.delay_ms:g} ms added to each request, on {measure.machine()}")
        for mode in options.only or MODES:
            MODES[mode](server, options)


if __name__ == "__main__":
    main()
