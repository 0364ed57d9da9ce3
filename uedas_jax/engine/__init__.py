"""The batched loop, and its scheduling over cores and devices."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # called with the jobs done and the jobs in all
