"""Structured SVMs, beside CRFsuite and pygmtools."""

from benchmarks.measure import Run
from benchmarks.structured import classifiers, matching, ranking, tagging


def main(run: Run) -> None:
    for module in (tagging, matching, ranking, classifiers):
        module.main(run)
