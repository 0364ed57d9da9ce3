"""From the text of a module to its instructions."""

import re
from typing import NamedTuple

import numpy as np

from ptx.arithmetic import TYPES
from ptx.memory import Fault, require


class Instruction(NamedTuple):
    guard: str  # a predicate, possibly after "!", or nothing
    opcode: str
    operands: list[str]

    def __str__(self) -> str:
        text = f"{self.opcode} {', '.join(self.operands)};"
        return f"@{self.guard} {text}" if self.guard else text


class Kernel:
    """The only entry of a PTX module."""

    def __init__(self, text: str) -> None:
        text = re.sub(r"//.*|^\s*\.(loc|file|section)\s.*", "", text, flags=re.MULTILINE)
        entry = re.search(r"\.entry \w+\((.*?)\)(.*?)\{(.*)\}", text, re.DOTALL)
        if not entry or text.count(".entry") > 1 or ".func" in text:
            raise Fault("the module is not a single kernel")
        limit = re.search(r"\.maxntid (\d+)", entry[2])
        self.max_threads = int(limit[1]) if limit else 1024
        self.parameters: list[str] = re.findall(r"\.param \.[ub]64 [^,]*?(\w+)\s*(?:,|$)", entry[1])
        require(len(self.parameters) == entry[1].count(".param"), "a parameter is not a pointer")
        shared = re.findall(r"\.shared \.align \d+ \.b8 (\w+)(?:\[(\d*)\])?;", text)
        require(len(shared) <= 1, "there are several shared variables")
        self.shared_name: str = shared[0][0] if shared else ""
        self.static_bytes = int(shared[0][1] or 0) if shared else 0
        self.types: dict[str, np.dtype] = {}
        self.labels: dict[str, int] = {}
        self.instructions: list[Instruction] = []
        for statement in entry[3].split(";"):
            self._parse(statement.lstrip("{} \t\n"))

    def _parse(self, statement: str) -> None:
        if label := re.match(r"([$\w]+):[{}\s]*", statement):
            self.labels[label[1]] = len(self.instructions)
            self._parse(statement[label.end() :])
        elif declared := re.fullmatch(r"\.reg \.(\w+)\s+(%?\w+)(?:<(\d+)>)?", statement):
            kind, name, count = declared.groups()
            require(kind in TYPES, f"registers of type {kind} are not implemented")
            names = [f"{name}{i}" for i in range(int(count))] if count else [name]
            self.types |= dict.fromkeys(names, TYPES[kind])
        elif parts := re.fullmatch(r"(?:@(\S+)\s+)?([a-z][\w.:]*)\s*(.*)", statement, re.DOTALL):
            operands = re.findall(r"\{.*?\}|[^,\s]+", parts[3])
            self.instructions.append(Instruction(parts[1] or "", parts[2], operands))
        elif statement and not statement.startswith((".shared", ".pragma")):
            raise Fault(f"cannot read {statement!r}")
