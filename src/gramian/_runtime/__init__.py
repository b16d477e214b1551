"""Compiling and its cache, threads and memory."""

from gramian._runtime.compiling import Array
from gramian._runtime.compiling import Function
from gramian._runtime.compiling import INLINE_OPTIONS
from gramian._runtime.resources import Resources
from gramian._runtime.resources import SERIAL
from gramian._runtime.resources import TILE_ROWS
from gramian._runtime.compiling import borrowing
from gramian._runtime.compiling import helper
from gramian._runtime.compiling import jit
from gramian._runtime.memory import memory_limit
from gramian._runtime.threads import run_tasks
from gramian._runtime.threads import stop_if_cancelled
from gramian._runtime.threads import thread_count
