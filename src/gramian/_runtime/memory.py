"""How much memory the process may use."""

import math
from functools import cache

import proclimits


@cache
def memory_limit() -> float:
    """The tightest limit on this process's memory in bytes: a job's, a container's or the RAM."""
    budget = proclimits.get_memory_budget()
    return budget.limit if budget else proclimits.get_machine_memory_bytes() or math.inf
