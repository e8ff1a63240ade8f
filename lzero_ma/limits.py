"""The cores and memory that this process may really use, in a container or a Slurm job too."""

import os

import proclimits


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = (allowed or 1, proclimits.get_cpu_limit(), _slurm("SLURM_CPUS_ON_NODE"))
    return max(1, int(min(limit for limit in limits if limit)))


def memory_bytes() -> int:
    budget, job = proclimits.get_memory_budget(), _slurm("SLURM_MEM_PER_NODE") * 2**20
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(machine, budget.limit if budget else machine, job or machine)


def _slurm(name: str) -> int:
    """Not every cluster enforces what it has granted."""
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0
