"""Randomised local search."""

from dataclasses import dataclass

from uedas_jax.algorithms.ea import Evolutionary, Reevaluate
from uedas_jax.algorithms.mutation import Mutation, OneFlip


@dataclass(frozen=True, repr=False)
class RLS(Evolutionary):
    """Flip one uniformly chosen bit, and keep the child unless it is worse. All else is as for `EA`.

    Example:
        >>> RLS()
    """

    name = "rls"
    reevaluate: Reevaluate = False

    def mutation(self, n: int) -> tuple[Mutation, dict[str, int]]:
        return OneFlip(), {}
