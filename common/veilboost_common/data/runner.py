"""Where the work on a party's features runs: in this process, or on its own cluster."""

from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from typing import Any, TypeVar

from veilboost_common.arrays import spans

Result = TypeVar("Result")


class Runner:
    """Runs plain functions in this process. `cluster.runner` has the other kind.

    On a cluster, functions and arguments are pickled. So they may hold this party's own values,
    and arrays of checked size, but never a partner's message. A function may run more than once.
    """

    is_remote = False

    @property
    def workers(self) -> int:
        return 1

    def close(self) -> None:
        """Drop everything that is kept elsewhere."""

    def keep(self, work: Callable[..., Any], *arguments: Any, place: int | None = None) -> Any:
        """An argument that stands for the result, which stays near the calls at that `place`."""
        return work(*arguments)

    def share(self, value: Any) -> Any:
        """An argument that stands for the value, and travels once however many calls take it."""
        return value

    def share_table(self, table: Any) -> Any:
        """The same for an `AlignedTable`, whose cells do not travel."""
        return table

    def call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Runs wherever its largest argument is kept."""
        return work(*arguments)

    def map(self, work: Callable[..., Result], calls: Iterable[tuple]) -> Iterator[Result]:
        """The results in order. A call's place is its position.

        In a result that is a tuple, an iterator is lazy here, and comes from a cluster as a list.
        """
        return starmap(work, calls)

    def portions(self, count: int, unit: int = 1) -> list[slice]:
        """Cut range(count) into at most one slice for each worker, at multiples of `unit`."""
        return spans(count, max(1, -(-count // (unit * self.workers))) * unit)


IN_PROCESS = Runner()
