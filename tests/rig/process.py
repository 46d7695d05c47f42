"""What Linux says of a server's processes."""

import time
from pathlib import Path

from .servers import Server


def family(server: Server) -> list[int]:
    pid = server.process.pid
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def cpu_seconds(server: Server) -> float:
    # This is how the kernel numbers a process's CPU clock.
    return sum(time.clock_gettime((-pid - 1) * 8 + 2) for pid in family(server))


def resident_mb(server: Server) -> float:
    """Of the largest process."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in family(server))
    return max(int(status.split("VmRSS:")[1].split()[0]) for status in statuses) / 1024


def descriptors(server: Server) -> int:
    return len(list(Path(f"/proc/{server.process.pid}/fd").iterdir()))
