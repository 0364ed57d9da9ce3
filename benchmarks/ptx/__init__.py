"""A strict interpreter for integer PTX kernels, after NVIDIA's description of the instruction set.

A register is a NumPy array with one element a thread. The threads that are earliest in the program run
together, so those that diverge meet again where their paths do.

It raises `Fault` for what a GPU would get wrong in silence: accesses that are out of bounds or misaligned,
reads of what was never written, data races, shuffles and barriers that their threads do not reach together,
and any instruction that it does not know. Grids and blocks have one dimension.
"""

from ptx.launching import launch
from ptx.memory import Buffer, Fault
from ptx.parsing import Kernel

__all__ = ["Buffer", "Fault", "Kernel", "launch"]
