"""Executes the CUDA kernels' sm_90 machine code, and counts what it executes.

Many blocks run side by side, with an array element for each thread. The threads that are furthest
behind go next, and they meet again where the code says so. It knows only the instructions that
nvcc emits for sums in float32, and stops at any other.
"""

import collections
import functools
import operator
import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

THREADS, WARP = 256, 32
PARAMETERS, SHARED_BASE = 0x210, 0x400  # where sm_90 puts them
ARRAYS = (0x7F00 << 32) - 4096  # so that addresses carry into their high word
WORD = 2**32 - 1
_COMPARISONS = {
    name: getattr(operator, name.lower()) for name in ("LT", "LE", "GT", "GE", "EQ", "NE")
}


def parse(listing: str) -> list[tuple[str, list[str], list[str]]]:
    """The guard, the opcode's parts and the operands of each instruction."""
    found = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@(\S+) )?([\w.]+) ?(.*?)\s*;", listing)
    return [
        (guard or "PT", re.sub("^U", "", opcode).split("."), rest.replace(".reuse", "").split(", "))
        for guard, opcode, rest in found
    ]


def _signed(words: Any) -> Any:
    return (words & WORD ^ 2**31) - 2**31


class Launch:
    """Some `blocks` of a grid. With no `memory`, loads from the arrays give zeros."""

    def __init__(
        self,
        plan: dict[str, Any],
        blocks: Sequence[int],
        result_at: int,
        memory: np.ndarray | None = None,
    ) -> None:
        pointers = struct.pack("2q", ARRAYS, ARRAYS + result_at)
        arguments = plan["arguments"] + bytes(-len(plan["arguments"]) % 8)
        self.constants = np.frombuffer(bytes(PARAMETERS) + arguments + pointers, np.uint8)
        self.memory, self.shared_bytes = memory, plan["shared_bytes"]
        self.shared = np.full(len(blocks) * self.shared_bytes, 0x7B, np.uint8)
        slot, thread = np.divmod(np.arange(len(blocks) * THREADS), THREADS)
        self.shared_start = slot * self.shared_bytes - SHARED_BASE
        self.registers: dict[str, Any] = collections.defaultdict(lambda: np.zeros_like(thread))
        self.registers |= {"SR_TID.X": thread, "SR_CTAID.X": np.array(blocks)[slot]}
        self.active = np.ones(len(thread), bool)
        self.issued = self.shared_cycles = self.most_in_flight = self._in_flight = 0

    def run(self, code: list[tuple[str, list[str], list[str]]]) -> None:
        at, depth, waits = (np.zeros(len(self.active), int) for _ in range(3))
        while (alive := at < len(code)).any():
            if waits[alive].all():  # the innermost meeting comes first, and a barrier last
                waits[waits == waits[alive].max()] = 0
            here = at == (line := at[alive & (waits == 0)].min())
            here &= waits == 0
            guard, (name, *flags), operands = code[line]
            warps = here.reshape(-1, WARP).any(1)
            self.issued += WARP * int(warps.sum())
            self.active = here & self._flag(guard)
            at += here
            if name in ("DEPBAR", "FADD", "FFMA"):  # which wait for the loads before them
                self._in_flight = 0
            if name == "BRA":
                at[self.active & self._flag(("PT", *operands)[-2])] = int(operands[-1], 16) // 16
            elif name == "EXIT":
                at[self.active] = len(code)
            elif name in ("BSSY", "BSYNC", "BAR"):
                waits[self.active] = {"BSSY": 0, "BSYNC": 1 + depth[self.active], "BAR": 1}[name]
                depth += self.active * ((name == "BSSY") - (name == "BSYNC"))
            elif name not in ("NOP", "DEPBAR", "LDGDEPBAR") and self.active.any():
                with np.errstate(all="ignore"):
                    self._execute(name, flags, operands)

    def _flag(self, name: str) -> Any:
        value = name.endswith("PT") or self.registers[name.lstrip("!")] != 0
        return value ^ name.startswith("!")

    def _word(self, name: str, part: int = 0) -> Any:
        """Unsigned, but for a negated one, which keeps the carry that it would give."""
        if re.match("-?0x", name):
            return int(name, 16) & WORD
        if name[0] in "-~":
            return (self._word(name[1:], part) ^ WORD) + (name[0] == "-")
        return self.registers[_later(name, part)]

    def _pair(self, name: str) -> Any:
        return self._word(name) + (self._word(name, 1) << 32)

    def _float(self, name: str) -> Any:
        if "R" not in name:
            return np.float64(np.float32(name.strip()))
        value = self._word(name.strip("-|")).astype(np.uint32).view(np.float32).astype(np.float64)
        return (abs(value) if "|" in name else value) * (-1 if name[0] == "-" else 1)

    def _set(self, name: str, value: Any, part: int = 0) -> None:
        if np.asarray(value).dtype.kind == "f":
            value = np.asarray(value, np.float32).view(np.uint32)
        # A uniform register belongs to its whole warp.
        if name[0] == "U":
            rows = self.active.reshape(-1, WARP)
            value = np.broadcast_to(value, rows.size)[
                np.arange(0, rows.size, WARP) + rows.argmax(1)
            ]
            value, where = value.repeat(WARP), rows.any(1).repeat(WARP)
        if name[-1] not in "ZT":
            target = self.registers[_later(name, part)]
            np.copyto(
                target,
                np.asarray(value, np.int64) & WORD,
                where=where if name[0] == "U" else self.active,
            )

    def _bytes(self, operand: str, size: int) -> tuple[np.ndarray | None, np.ndarray]:
        """The memory that an operand names, and each active thread's indices into it."""
        terms = operand.rpartition("[")[2][:-1].split("+")
        values = (
            self._pair(t[:-3]) if t.endswith(".64") else _signed(self._word(t)) for t in terms
        )
        address = (sum(values) + np.zeros_like(self.shared_start))[self.active]
        if (address % size).any():
            raise ValueError(f"{operand} is not aligned to {size} bytes")
        memory: np.ndarray | None = self.constants
        if operand.startswith("desc"):
            memory, address = self.memory, address - ARRAYS
        elif operand.startswith("["):
            if (
                address.min() < SHARED_BASE
                or address.max() + size > SHARED_BASE + self.shared_bytes
            ):
                raise ValueError(f"{operand} leaves shared memory")
            # Threads take turns in groups of 128 bytes, and within those for each word of a bank.
            groups = np.flatnonzero(self.active) // min(WARP, 128 // size)
            groups, words = np.divmod(np.unique(groups << 20 | address // 4), 1 << 20)
            banks = np.bincount(groups * WARP + words % WARP, minlength=(groups[-1] + 1) * WARP)
            self.shared_cycles += int(banks.reshape(-1, WARP).max(1).sum())
            memory, address = self.shared, address + self.shared_start[self.active]
        return memory, address[:, None] + np.arange(size)

    def _move(self, name: str, flags: list[str], to: str, source: str) -> None:
        size = next((int(f.lstrip("U")) // 8 for f in flags if f[-1].isdigit()), 4)
        words = range(max(size // 4, 1))
        if "[" in source:
            memory, indices = self._bytes(source, size)
            data = np.zeros(indices.shape, np.uint8) if memory is None else memory[indices]
        else:
            data = np.stack([self._word(source, w)[self.active] for w in words], 1)
            data = data.astype(np.uint32).view(np.uint8)[:, :size]
        self._in_flight += data.size * name.startswith("LDG")
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        if "[" in to:
            memory, indices = self._bytes(to, size)
            if memory is not None:
                memory[indices] = data
            return
        loaded = np.zeros((len(self.active), len(words)), np.int64)
        loaded[self.active] = data.view(f"u{min(size, 4)}")
        for w in words:
            self._set(to, loaded[:, w], w)

    def _execute(self, name: str, flags: list[str], operands: list[str]) -> None:
        if name.startswith(("LD", "ST")):
            return self._move(name, flags, *operands)
        if name == "P2R":  # keeps some predicates in the bits of a register
            to, _, old, mask = operands
            bits = sum(self.registers[f"P{i}"] << i for i in range(7))
            return self._set(to, self._word(old) & ~int(mask, 16) | bits & int(mask, 16))
        # Predicates that are written come second, or in LOP3 first. Those that are read come last.
        to, *rest = operands
        test = to if name == "LOP3" and "P" in to else None
        to = rest.pop(0) if test else to
        written = 1 if name == "PLOP3" else next((i for i, o in enumerate(rest) if "P" not in o), 0)
        carries, rest = rest[:written], rest[written:]
        values = [o for o in rest if "P" not in o]
        conditions = [self._flag(o) for o in rest if "P" in o]
        if name[0] == "F" or name in ("MUFU", "HFMA2"):
            return self._set(to, self._of_floats(name, flags, values, conditions))
        if "WIDE" in flags or name == "CS2R":
            wide = self._of_words(name, flags, values, conditions)
            self._set(to, wide >> 32, 1)
            return self._set(to, wide)
        value = self._of_words(name, flags, values, conditions)
        for i, carry in enumerate(carries):
            self._set(carry, value >> 32 > i)
        self._set(to, value if to[-2] != "P" else value & 1)
        if test:
            self._set(test, value & WORD != 0)
        return None

    def _of_words(self, name: str, flags: list[str], operands: list[str], p: list[Any]) -> Any:
        a, b, c, d = [*map(self._word, operands), 0, 0, 0, 0][:4]
        x, y = (a & WORD, b & WORD) if "U32" in flags else (_signed(a), _signed(b))
        carried = sum(map(np.int64, p)) if "X" in flags else 0
        match name:
            case "MOV" | "S2R" | "S2UR" | "R2UR" | "CS2R":
                return a
            case "IADD3" | "VIADD":
                return a + b + c + carried
            case "IMAD" if "WIDE" in flags or "HI" in flags:
                return x * y + self._pair(operands[2]) >> 32 * ("HI" in flags)
            case "IMAD":
                return (x * y & WORD) + c + carried
            case "LEA" if "HI" in flags:
                high, shift = (x >> 32, c) if "SX32" in flags else (c, d)
                return ((high << 32 | a & WORD) >> 32 - shift & WORD) + b + carried
            case "LEA":
                return (a << c & WORD) + b
            case "SHF":
                both = np.asarray(c << 32 | a).astype("i8" if "S32" in flags else "u8")
                both = both << np.uint8(b) if flags[0] == "L" else both >> np.uint8(b)
                return both.astype(np.int64) >> 32 * ("HI" in flags)
            case "LOP3" | "PLOP3":
                bits, table = ((a, b, c), d) if name == "LOP3" else ([-np.int64(q) for q in p], a)
                terms = (
                    [v if i >> 2 - j & 1 else ~v for j, v in enumerate(bits)]
                    for i in range(8)
                    if table >> i & 1
                )
                return sum(i & j & k for i, j, k in terms)
            case "ISETP" if "EX" not in flags:
                return _joined(flags, _COMPARISONS[flags[0]](x, y), p[0])
            case "SEL":
                return np.where(p[0], a, b)
            case "VIMNMX" | "VIADDMNMX":
                x, y = (x, y) if name == "VIMNMX" else (_signed(a + b), _signed(c))
                value = np.where(p[0], np.minimum(x, y), np.maximum(x, y))
                return np.maximum(value, 0) if "RELU" in flags else value
            case "PRMT":
                return sum(((c << 32 | a) >> 8 * (b >> 4 * i & 7) & 255) << 8 * i for i in range(4))
            case "I2FP":
                return np.asarray(x, np.float32)
            case "VOTEU":
                every = flags[0] == "ALL"
                votes = np.where(self.active, p[0], every).reshape(-1, WARP)
                return (votes.all(1) if every else votes.any(1)).repeat(WARP)
        raise NotImplementedError(f"{name} {flags}")

    def _of_floats(self, name: str, flags: list[str], operands: list[str], p: list[Any]) -> Any:
        a, b, c, d = [*map(self._float, operands), 0, 0, 0][:4]
        match name:
            case "FADD" | "FMUL" | "FFMA":
                return a + b if name == "FADD" else a * b + c
            case "MUFU" if flags == ["RCP"]:
                return 1 / a
            case "FSEL":
                return np.where(p[0], a, b)
            case "FSETP":
                unordered = flags[0].endswith("U") & np.isnan(a + b)
                return _joined(flags, _COMPARISONS[flags[0][:2]](a, b) | unordered, p[0])
            case "HFMA2":  # only ever writes a constant
                return int(np.array([d, c], np.float16).view(np.uint32)[0])
            case "F2FP" if "BF16" in flags:
                high, low = (
                    np.asarray(v, "bfloat16").view(np.uint16).astype(np.int64) for v in (a, b)
                )
                return high << 16 | low
        raise NotImplementedError(f"{name} {flags}")


def _joined(flags: list[str], a: Any, b: Any) -> Any:
    return a | b if "OR" in flags else a & b


@functools.cache
def _later(register: str, count: int) -> str:
    return re.sub(r"\d+$", lambda number: str(int(number[0]) + count), register)
