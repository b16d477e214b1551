"""Compiling and its cache, threads and memory."""

from gramian._runtime.compiling import INLINE_OPTIONS, Array, Function, borrowing, helper, jit
from gramian._runtime.memory import memory_limit
from gramian._runtime.resources import SERIAL, TILE_ROWS, Resources
from gramian._runtime.threads import run_tasks, stop_if_cancelled, thread_count
