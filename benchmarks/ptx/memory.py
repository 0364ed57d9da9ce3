"""Memory that notices what a GPU would get wrong in silence."""

import numpy as np
from numpy.typing import NDArray

_NOBODY, _SEVERAL = 0, -1  # who accessed a byte, if not one thread, whose number is then counted from 1


class Fault(Exception):
    """The kernel did something undefined, or something that is not implemented."""


def require(condition: NDArray | np.bool | bool, complaint: str) -> None:
    if condition is not True and not np.all(condition):
        raise Fault(complaint)


class Buffer:
    """It knows which bytes have a value, and who has used them since the last barrier."""

    def __init__(self, size: int, constant: NDArray | None = None) -> None:
        self._is_constant = constant is not None
        self.bytes = np.zeros(size, np.uint8) if constant is None else constant.ravel().view(np.uint8)
        self.is_written = np.zeros(size, bool)
        self._writer, self._reader = np.zeros(size, np.int32), np.zeros(size, np.int32)

    @classmethod
    def read_only(cls, values: NDArray) -> "Buffer":
        return cls(values.nbytes, values)

    def load(self, places: NDArray, threads: NDArray) -> NDArray:
        if not self._is_constant:
            who = threads[:, None] + 1
            require(self.is_written[places], "reads memory that was never written")
            require(self._is_own(self._writer[places], who), "races with another thread's write")
            self._reader[places] = np.where(self._is_own(self._reader[places], who), who, _SEVERAL)
            self._reader[places[self._reader[places] != who]] = _SEVERAL
        return self.bytes[places]

    def store(self, places: NDArray, threads: NDArray, values: NDArray) -> None:
        who = threads[:, None] + 1
        require(not self._is_constant, "writes to an input")
        require(self._is_own(self._reader[places], who), "races with another thread's read")
        was_own = self._is_own(self._writer[places], who)
        self._writer[places] = who
        require(was_own & (self._writer[places] == who), "races with another thread's write")
        self.bytes[places], self.is_written[places] = values, True

    def synchronise(self, places: NDArray) -> None:
        self._writer[places] = self._reader[places] = _NOBODY

    @staticmethod
    def _is_own(user: NDArray, who: NDArray) -> NDArray:
        return (user == _NOBODY) | (user == who)
