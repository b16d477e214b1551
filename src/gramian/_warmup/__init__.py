"""Filling the compile cache, by running small jobs that reach every inner loop."""

from gramian._warmup.running import PARTS, compile_parts
