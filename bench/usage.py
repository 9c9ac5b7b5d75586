"""What processes and their children have used, as Linux counts it in /proc."""

import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path


def _family(pid: int) -> Iterator[Path]:
    parents: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            parents.setdefault(int(_stat(folder)[1]), []).append(int(folder.name))
        except OSError:
            continue  # It ended meanwhile.
    waiting = [pid]
    while waiting:
        member = waiting.pop()
        waiting += parents.get(member, [])
        yield Path(f"/proc/{member}")


def _stat(folder: Path) -> list[str]:
    """The fields after the command's name, which may itself hold spaces."""
    return (folder / "stat").read_text().rpartition(")")[2].split()


def cpu_seconds(pid: int) -> float:
    """User and system time of all threads, with that of children living and ended."""
    ticks = sum(int(field) for folder in _family(pid) for field in _stat(folder)[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def ended_children_cpu_seconds() -> float:
    """Of the commands that this process has run and waited for."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def reset_peak(pid: int) -> None:
    for folder in _family(pid):
        (folder / "clear_refs").write_text("5")


def peak_bytes(pid: int) -> int:
    """The high-water mark of resident memory since `reset_peak`."""
    statuses = "".join((folder / "status").read_text() for folder in _family(pid))
    return sum(int(kib) * 1024 for kib in re.findall(r"VmHWM:\s*(\d+)", statuses))


def bytes_read(pid: int) -> int:
    """Through `read` and its kin, from files and pipes alike, whether or not the page cache had them."""
    return sum(int((folder / "io").read_text().split()[1]) for folder in _family(pid))


def status(pid: int, field: str) -> int:
    """A number in the process's own status, where memory is in KiB. 0 if it has ended."""
    try:
        found = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


def handles(pid: int) -> int:
    """The process's own open files and sockets. 0 if it has ended."""
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except OSError:
        return 0
