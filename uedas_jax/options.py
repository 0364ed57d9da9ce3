"""Marks the constructor arguments that the command line and sweep files offer."""

from typing import Annotated, Literal, NamedTuple


class Option(NamedTuple):
    """Annotates an argument, as in `m: Annotated[int, Option("Population size.")]`."""

    help: str
    kind: Literal["number", "numbers", "text", "switch"] = "number"


Length = Annotated[int, Option("Number of bits, or of variables.")]
ValueCount = Annotated[int, Option("Values of each variable, up to 256; 2 by default.")]
