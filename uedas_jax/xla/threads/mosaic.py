"""Thread code as a Mosaic GPU kernel. All use of Mosaic, whose interface still moves, is in this file."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental.mosaic import gpu as mosaic
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, gpu, llvm, math, memref, scf

from uedas_jax.xla.threads.code import BLOCK, WARP, Loop

# Within a basic block the assembler interleaves whatever is independent, until the registers overflow.
_SCHEDULED_TOGETHER = 400
_NEVER_EXIT = "{ .reg .pred p; setp.eq.s32 p, $1, $2; @p exit; mov.b32 $0, 0; }"


def _integer(number: int, bits: int = 32) -> ir.Value:
    return mosaic.c(number, ir.IntegerType.get_signless(bits))


def _index(value: ir.Value) -> ir.Value:
    return arith.index_cast(ir.IndexType.get(), value)


def _is_set(value: ir.Value) -> ir.Value:
    return arith.cmpi(arith.CmpIPredicate.ne, value, _integer(0))


def _comparison(predicate: str) -> Callable[..., ir.Value]:
    return lambda a, b: arith.extui(a.type, arith.cmpi(getattr(arith.CmpIPredicate, predicate), a, b))


def _wide_product(sign: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """One instruction for both words, which LLVM would take apart."""
    return llvm.inline_asm(_integer(0, 64).type, [a, b], f"mul.wide.{sign}32 $0, $1, $2;", "=l,r,r")


def _high_product(sign: str) -> Callable[..., ir.Value]:
    return lambda a, b: arith.trunci(a.type, arith.shrui(_wide_product(sign, a, b), _integer(32, 64)))


def _ptx(text: str, *operands: ir.Value) -> ir.Value:
    return llvm.inline_asm(
        operands[0].type, operands, text, "=r" + ",r" * len(operands), has_side_effects=True
    )


_OPERATIONS: dict[str, Callable[..., ir.Value]] = {
    "add": arith.addi,
    "sub": arith.subi,
    "mul": arith.muli,
    "and": arith.andi,
    "or": arith.ori,
    "xor": arith.xori,
    "shift_left": arith.shli,
    "shift_right_arithmetic": arith.shrsi,
    "shift_right_logical": arith.shrui,
    "mulhi_signed": _high_product("s"),
    "mulhi_unsigned": _high_product("u"),
    "lt_signed": _comparison("slt"),
    "lt_unsigned": _comparison("ult"),
    "eq": _comparison("eq"),
    "select": lambda which, one, zero: arith.select(_is_set(which), one, zero),
    "population_count": math.ctpop,
    "clz": math.ctlz,
}


def _exchanger(lanes: int, scratch: ir.Value) -> Callable[..., ir.Value]:
    thread = gpu.thread_id(gpu.Dimension.x)
    first_lane = arith.andi(arith.index_cast(_integer(0).type, thread), _integer(-lanes % WARP))
    # Each job leaves the loop in its own time, so only its own lanes may be waited for.
    members = arith.shli(_integer(-1 if lanes >= WARP else 2**lanes - 1), first_lane)

    def within_warp(value: ir.Value, lane: ir.Value) -> ir.Value:
        return _ptx(
            f"shfl.sync.idx.b32 $0, $1, $2, {WARP - lanes << 8 | WARP - 1}, $3;", value, lane, members
        )

    def within_block(value: ir.Value, lane: ir.Value) -> ir.Value:
        memref.store(value, scratch, [thread])
        gpu.barrier()
        theirs = memref.load(scratch, [_index(lane)])
        gpu.barrier()
        return theirs

    return within_block if lanes == BLOCK else within_warp


def _long_sums(loop: Loop) -> set[int]:
    """Additions to hide from LLVM, which would compute all terms of a long sum before adding any."""
    terms: list[int] = []
    for operation, operands, _ in loop.instructions:
        terms.append(1 + max(terms[i] for i in operands) if operation == "add" else 0)
    return {position for position, count in enumerate(terms) if count % 16 == 15}


def _drop_barrier_fence() -> None:
    """JAX 0.10 starts every kernel with a fence that only Hopper has, and LLVM ends the process over it.

    It orders the setting up of a kind of barrier that thread code never uses.
    """
    for each in list(ir.InsertionPoint.current.block.operations):
        if each.operation.name == "nvvm.fence.mbarrier.init":
            each.operation.erase()


def launch(loop: Loop, registers: jax.Array) -> jax.Array:
    """`loop.interpret(registers)` on a GPU, for whole blocks. A job has up to WARP lanes, or BLOCK.

    Trace it under `jax.default_device` of the GPU that will run it, which Mosaic asks for the architecture.
    """
    changing, long_sums = len(loop.results), _long_sums(loop)
    wide = {operands for operation, operands, _ in loop.instructions if operation == "mulhi_unsigned"}

    def kernel(context: Any, given: ir.Value, table: ir.Value, results: ir.Value, scratch: ir.Value) -> None:
        _drop_barrier_fence()
        first = arith.muli(gpu.block_id(gpu.Dimension.x), _index(_integer(BLOCK)))
        thread = arith.addi(first, gpu.thread_id(gpu.Dimension.x))
        start = [memref.load(given, [_index(_integer(row)), thread]) for row in range(len(registers))]
        operations = _OPERATIONS | {
            "load": lambda index: memref.load(table, [_index(index)]),
            "exchange": _exchanger(loop.lanes, scratch),
        }
        types = [value.type for value in start[:changing]]
        repeated = scf.WhileOp(types, start[:changing])
        with ir.InsertionPoint(test := repeated.before.blocks.append(*types)):
            scf.condition(_is_set(test.arguments[0]), list(test.arguments))
        with ir.InsertionPoint(body := repeated.after.blocks.append(*types)):
            values: list[ir.Value] = []
            for operation, operands, number in loop.instructions:
                if len(values) % _SCHEDULED_TOGETHER == _SCHEDULED_TOGETHER - 1:
                    _ptx(_NEVER_EXIT, body.arguments[0], _integer(len(values)))
                if operation == "constant":
                    values.append(_integer(number))
                elif operation == "mul" and operands in wide:
                    values.append(arith.trunci(types[0], _wide_product("u", *(values[i] for i in operands))))
                elif len(values) in long_sums:
                    values.append(_ptx("add.s32 $0, $1, $2;", *(values[i] for i in operands)))
                elif operation != "input":
                    values.append(operations[operation](*(values[i] for i in operands)))
                elif number < changing:
                    values.append(body.arguments[number])
                else:  # times 1, or compilers would hold all that follows from it in registers
                    values.append(_ptx("mul.lo.s32 $0, $1, $2;", start[number], body.arguments[0]))
            scf.yield_([values[i] for i in loop.results])
        # Plus 0, or they would hold every address from before the loop.
        thread = _index(_ptx("add.s32 $0, $1, $2;", arith.index_cast(types[0], thread), repeated.results[0]))
        for row, value in enumerate(repeated.results):
            memref.store(value, results, [_index(_integer(row)), thread])

    def shaped(*shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, np.int32)

    threads = registers.shape[1]
    with mlir.make_ir_context(), ir.Location.unknown():
        compiled = mosaic.as_gpu_kernel(
            kernel,
            grid=(threads // BLOCK, 1, 1),
            block=(BLOCK, 1, 1),
            in_shape=(shaped(*registers.shape), shaped(len(loop.table))),
            out_shape=shaped(changing, threads),
            smem_scratch_shape=shaped(BLOCK),
        )
    return compiled(registers, loop.table)
