"""Work that is done for one automaton at a time."""

from collections.abc import Callable, Sequence

from gramian._runtime import Resources

# Smaller samples spend their time in Python, where threads only hinder each other.
_FEWEST_ARCS = 500


def for_each(
    kernel: object,
    task: Callable[[int], None],
    positions: Sequence[int],
    n_arcs: Sequence[int],
    resources: Resources,
) -> None:
    """Call `task` with each of the samples' positions, and say which one an error is about."""

    def run(number: int) -> None:
        try:
            task(positions[number])
        except ValueError as error:
            raise ValueError(f"{kernel!r} can't take sample {positions[number]}. {error}") from None

    large = sum(n_arcs) > _FEWEST_ARCS * len(n_arcs)
    (resources if large else resources.serial()).run(run, len(positions))
