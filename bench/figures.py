"""Figures as a table, with a column for each system."""

from collections.abc import Mapping

from run import print_row

Figures = dict[str, float]


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:,.{2 if value < 100 else 0}f}"


def print_figures(heading: str, columns: Mapping[str, Figures], peer: str) -> None:
    """Under each rate that the peer has too, gives every system's as a multiple of the peer's."""
    print(f"\n{heading}")
    print_row("", list(columns))
    for title in dict.fromkeys(title for figures in columns.values() for title in figures):
        values = [figures.get(title) for figures in columns.values()]
        print_row(title, [_cell(value) for value in values])
        if title.endswith("second") and len(columns) > 1 and (base := columns.get(peer, {}).get(title)):
            print_row(f"  over {peer}", [_cell(value and value / base) for value in values])
    print(flush=True)
