"""Hashed multitask learning: speed from raw text, error, size, and the layout of many classes."""

from benchmarks.hashing import corpora, layouts, quality, speed
from benchmarks.measure import Run


def main(run: Run) -> None:
    if any(map(run.wants, ["speed", "shared", "stream", "bits", "labels"])):
        sets = corpora.load(run)
        if run.wants("speed"):
            speed.compare(*next(iter(sets.items())), run)
        if run.wants("shared"):
            quality.against_shared(sets, run)
        if run.wants("stream"):
            quality.streams(sets)
        if run.wants("bits"):
            quality.against_bits(sets, run)
        if run.wants("labels"):
            quality.against_labels(sets, run)
    if run.wants("users"):
        quality.many_users(run)
    if run.wants("classes"):
        layouts.compare(run)
