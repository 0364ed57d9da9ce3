"""Any batched job over cores and devices. Nothing here knows of EDAs."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

Progress = Callable[[int, int], None]  # called with the jobs done and the jobs in all
REQUIRE_GPU = "UEDAS_REQUIRE_GPU"  # an environment variable


class Place(NamedTuple):
    name: str  # such as "cpu (8 cores)" or "2 × NVIDIA H100"
    kind: str  # floating-point results repeat on devices of one kind


calls: Counter[Place] = Counter()  # that each place has answered in this process
