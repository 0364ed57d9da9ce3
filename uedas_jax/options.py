"""Marks the constructor arguments that the command line and sweep files offer."""

from typing import Annotated, Literal, NamedTuple


class Option(NamedTuple):
    """Annotates an argument, as in `m: Annotated[int, Option("Population size.")]`."""

    help: str
    kind: Literal["number", "numbers", "text", "switch"] = "number"
    is_users: bool = False  # their code gets a number as it was typed: in JAX, 2.0 ** -1 is not 2 ** -1


Length = Annotated[int, Option("Number of bits, or of variables.")]
ValueCount = Annotated[int, Option("Values of each variable, up to 256; 2 by default.")]
