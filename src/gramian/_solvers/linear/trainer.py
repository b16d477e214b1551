"""The thread that trains on the cache while another reads."""

import queue
import threading
from collections.abc import Callable
from typing import Self

Job = Callable[[], object]

# The reader may be this many blocks ahead.
_BACKLOG = 3


class Trainer:
    """Runs the jobs it is given in order, and `train` whenever there is none.

    `train` must return soon, and say whether there is more to do. What the thread raises is raised
    by the next `submit` or `pause`. Leaving the `with` block ends the thread.
    """

    def __init__(self, train: Callable[[], bool]) -> None:
        self._train = train
        self._jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._n_pending = 0
        self._paused, self._closed = True, False
        self._thread = threading.Thread(target=self._run, name="gramian-trainer", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True
        self._jobs.put(lambda: None)
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._closed:
                self._jobs.get()()
                self._replies.put(None)
                while self._jobs.empty() and not self._paused and self._train():
                    pass
        except BaseException as failure:
            self._replies.put(failure)

    def _wait(self, n_pending: int) -> None:
        while self._n_pending > n_pending:
            if failure := self._replies.get():
                raise failure
            self._n_pending -= 1

    def submit(self, job: Job) -> None:
        self._wait(_BACKLOG - 1)
        self._jobs.put(job)
        self._n_pending += 1

    def pause(self) -> None:
        """Wait for the jobs so far. What they work on is then the caller's, until `resume`."""
        self.submit(lambda: setattr(self, "_paused", True))
        self._wait(0)

    def resume(self) -> None:
        self.submit(lambda: setattr(self, "_paused", False))
