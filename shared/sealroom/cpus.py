"""How many cores this process may use."""

from functools import cache


@cache
def usable_cpus() -> int:
    """The least of the machine's cores, the CPU affinity and the cgroup's quota."""
    from loky import cpu_count

    return int(cpu_count())
