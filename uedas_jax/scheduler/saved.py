"""The one form that unfinished work has outside a tile, between devices and on a disk."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class States(NamedTuple):
    """A row for each of some unfinished jobs."""

    form: str  # says what the columns mean; work goes on only from the form that it expects
    numbers: NDArray  # of the jobs or, above the scheduler, of the runs
    steps: NDArray  # that each has taken
    columns: dict[str, NDArray]
    is_cut_off: bool = False  # they are about to meet their limit, and are kept in case it is raised

    def only(self, rows: NDArray | slice) -> "States":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return self._replace(numbers=self.numbers[rows], steps=self.steps[rows], columns=columns)


def furthest(several: Iterable[States | None]) -> States | None:
    """States of one form, with each job once and in order. None if there is no job."""
    held = [states for states in several if states and len(states.numbers)]
    if not held:
        return None
    numbers, steps = np.concatenate([s.numbers for s in held]), np.concatenate([s.steps for s in held])
    columns = {name: np.concatenate([s.columns[name] for s in held]) for name in held[0].columns}
    order = np.lexsort((steps, numbers))
    is_last = np.diff(numbers[order], append=-1) != 0
    return States(held[0].form, numbers, steps, columns).only(order[is_last])
