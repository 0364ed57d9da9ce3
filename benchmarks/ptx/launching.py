"""The threads of a kernel, as they branch, meet and exchange values."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ptx.arithmetic import PRED, TYPES, U32, U64, immediate, operation
from ptx.memory import Buffer, Fault, require
from ptx.parsing import Instruction, Kernel

_WARP = 32
_SPACING = 40  # the buffer of parameter i begins at (i + 1) << _SPACING
_MAX_INSTRUCTIONS = 10**7


def launch(
    kernel: Kernel, blocks: Sequence[int], threads: int, dynamic_bytes: int, buffers: Sequence[Buffer]
) -> None:
    """Run these blocks of the grid, of `threads` threads each, with a buffer for each parameter."""
    require(0 < threads <= kernel.max_threads and threads % _WARP == 0, f"blocks of {threads} threads")
    require(len(buffers) == len(kernel.parameters), f"there are {len(kernel.parameters)} parameters")
    _Launch(kernel, blocks, threads, kernel.static_bytes + dynamic_bytes, buffers).run(_MAX_INSTRUCTIONS)


class _Launch:
    """One grid under way.

    Attributes:
        active: The numbers of the threads that are running, in ascending order.
        held: Registers of these threads alone. When others take over, the `changed` ones are `saved`.
    """

    def __init__(
        self,
        kernel: Kernel,
        blocks: Sequence[int],
        threads: int,
        shared_bytes: int,
        buffers: Sequence[Buffer],
    ) -> None:
        self.kernel, self.threads, self.shared_bytes, self.buffers = kernel, threads, shared_bytes, buffers
        self.shared = Buffer(len(blocks) * shared_bytes)
        self.active = np.arange(len(blocks) * threads)
        self.counters = np.zeros_like(self.active)
        special = {"%tid.x": self.active % threads, "%ctaid.x": np.repeat(blocks, threads)}
        if kernel.shared_name:
            special[kernel.shared_name] = np.zeros_like(self.active)
        self.saved = {name: (x.astype(U32), np.ones(len(x), bool)) for name, x in special.items()}
        self.held: dict[str, NDArray] = {}
        self.changed: set[str] = set()

    def run(self, max_steps: int) -> None:
        instructions, joins = self.kernel.instructions, set(self.kernel.labels.values())
        self.finished = len(instructions) + 1
        while (position := int(self.counters.min())) != self.finished:
            self._activate(np.flatnonzero(self.counters == position))
            self.has_jumped = False
            while not self.has_jumped:
                require(position < len(instructions), "runs past the last instruction")
                require((max_steps := max_steps - 1) >= 0, "does not end")
                instruction, position = instructions[position], position + 1
                try:
                    self._step(instruction, position)
                except Fault as fault:
                    raise Fault(f"{fault}: {instruction} (instruction {position})") from None
                if position in joins and not self.has_jumped:
                    self.counters[self.active], self.has_jumped = position, True

    def _activate(self, threads: NDArray) -> None:
        if np.array_equal(threads, self.active):
            return
        for name in self.changed:
            if name not in self.saved:
                size = len(self.counters)
                self.saved[name] = np.zeros(size, self.kernel.types[name]), np.zeros(size, bool)
            values, is_written = self.saved[name]
            values[self.active], is_written[self.active] = self.held[name], True
        self.active, self.held, self.changed = threads, {}, set()

    def _read(self, operand: str, kind: np.dtype) -> NDArray:
        """With one element, if it is the same for all threads."""
        if operand not in self.held:
            if operand.startswith("!"):
                return ~self._read(operand[1:], PRED)
            if operand not in self.saved:
                return immediate(operand, kind)
            values, is_written = self.saved[operand]
            require(is_written[self.active], f"{operand} has no value")
            self.held[operand] = values[self.active]
        return self.held[operand].astype(kind, copy=False)

    def _read_each(self, operand: str, kind: np.dtype) -> NDArray:
        return np.broadcast_to(self._read(operand, kind), self.active.shape)

    def _write(self, name: str, values: NDArray) -> None:
        if name in self.kernel.types:
            self.held[name] = values.astype(self.kernel.types[name], copy=False)
            self.changed.add(name)
        elif name != "_":
            raise Fault(f"{name} is not a register")

    def _step(self, instruction: Instruction, following: int) -> None:
        guard, opcode, operands = instruction
        is_jump = opcode in ("bra", "bra.uni", "ret", "exit")
        if not (guard or is_jump):
            return self._execute(opcode, operands)
        everyone = self.active
        is_on = self._read_each(guard or "1", PRED)
        if is_on.any() and is_jump:
            require(opcode != "bra.uni" or self._are_whole(everyone[is_on], everyone), "is not uniform")
            target = self.kernel.labels[operands[0]] if operands else self.finished
            self.counters[everyone], self.has_jumped = np.where(is_on, target, following), True
        elif is_on.any():
            self._activate(everyone[is_on])
            self._execute(opcode, operands)
            self._activate(everyone)

    @staticmethod
    def _are_whole(some: NDArray, everyone: NDArray) -> bool:
        return bool(np.isin(everyone // _WARP, some // _WARP).sum() == len(some))

    def _execute(self, opcode: str, operands: list[str]) -> None:
        if opcode.startswith("mov.b") and "{" in operands[0] + operands[1]:
            self._scatter(operands[0], self._gather(operands[1], int(opcode[5:]) // 8))
        elif arithmetic := operation(opcode):
            (result, *kinds), function = arithmetic
            given = [self._read(*pair) for pair in zip(operands[1:], kinds, strict=True)]
            self._write(operands[0], function(*given).astype(result, copy=False))
        elif re.fullmatch(r"ld\.param(::entry)?\.[bu]64", opcode):
            position = self.kernel.parameters.index(operands[1].strip("[]"))
            self._write(operands[0], np.array([position + 1 << _SPACING], U64))
        elif access := re.fullmatch(r"(ld|st)\.(global|shared)(?:\.nc)?(?:\.v([24]))?\.([bus]\d+)", opcode):
            self._access(access[1] == "ld", access[2], int(access[3] or 1), TYPES[access[4]], operands)
        elif opcode == "shfl.sync.idx.b32":
            self._write(operands[0], self._shuffled(*(self._read_each(x, U32) for x in operands[1:])))
        elif opcode == "bar.sync" and operands == ["0"]:
            blocks, counts = np.unique(self.active // self.threads, return_counts=True)
            require(counts == self.threads, "only some threads of a block arrive")
            self.shared.synchronise(blocks[:, None] * self.shared_bytes + np.arange(self.shared_bytes))
        elif opcode != "fence.mbarrier_init.release.cluster":  # which orders only what is not implemented
            raise Fault("is not implemented")

    def _gather(self, operand: str, size: int) -> NDArray:
        """The bytes [threads, size] of a value, or of several in braces."""
        names = operand.strip("{}").replace(" ", "").split(",")
        kind = np.dtype(f"<u{size // len(names)}")
        return np.stack([self._read_each(name, kind) for name in names], 1).view(np.uint8)

    def _scatter(self, operand: str, data: NDArray, sign: str = "u") -> None:
        names = operand.strip("{}").replace(" ", "").split(",")
        for name, values in zip(names, data.view(f"<{sign}{data.shape[1] // len(names)}").T, strict=True):
            self._write(name, values)

    def _access(self, is_load: bool, space: str, count: int, kind: np.dtype, operands: list[str]) -> None:
        (base, _, offset), size = operands[is_load].strip("[]").partition("+"), count * kind.itemsize
        require(-(2**31) <= int(offset or 0) < 2**31, "has an offset beyond 32 bits")
        addresses = self._read_each(base, U64).astype(np.int64) + int(offset or 0)
        require(addresses % size == 0, "is misaligned")
        if space == "shared":
            buffer, limit = self.shared, self.shared_bytes
            starts = self.active // self.threads * limit
        else:
            position = int(addresses[0] >> _SPACING) - 1
            require(0 <= position < len(self.buffers), "is out of bounds")
            buffer, addresses = self.buffers[position], addresses - (position + 1 << _SPACING)
            starts, limit = np.zeros_like(addresses), len(buffer.bytes)
        require((addresses >= 0) & (addresses <= limit - size), "is out of bounds")
        places = (starts + addresses)[:, None] + np.arange(size)
        if is_load:
            self._scatter(operands[0], buffer.load(places, self.active), kind.kind)
        else:
            buffer.store(places, self.active, self._gather(operands[1], size))

    def _shuffled(self, values: NDArray, wanted: NDArray, bounds: NDArray, members: NDArray) -> NDArray:
        warp, lane = np.divmod(self.active, _WARP)
        segment = bounds >> 8 & 31
        source, last = (lane & segment | low & 31 & ~segment for low in (wanted, bounds))
        source = np.where(source <= last, source, lane)
        masks = np.zeros((warp[-1] + 1, _WARP), U32)
        masks[warp, lane] = members
        agree = np.packbits(masks[warp] == members[:, None], axis=1, bitorder="little").view("<u4")[:, 0]
        require(members >> lane & members >> source & 1, "uses a thread that its mask does not name")
        require(agree == members, "names a thread that does not arrive with the same mask")
        return values[np.searchsorted(self.active, warp * _WARP + source)]
