"""Runs cells of the matrix as the PEs of one job. PE 0 prints the failures as JSON.

Its argument is a file with the cells' names. Elements cross as their bits, which are turned into
Python's numbers here by NumPy and `struct`, and not with symheap's own conversions.
"""

import inspect
import json
import struct
import sys
from pathlib import Path

import matrix_checks
import numpy as np

import symheap

FLOATS = {4: "f", 8: "d"}
PLAIN = {
    "signed": "int",
    "unsigned": "uint",
    "float": "float",
    "bfloat": "bfloat",
    "complex": "complex",
}


class Type:
    def __init__(self, _key, name, kind, size):
        self.kind, self.size = kind, size
        plain = f"{PLAIN.get(kind)}{8 * size}"
        # "float" and its like are C's names for plain numbers, and no dtypes.
        self.name = name if name in symheap.dtypes() else plain
        is_in_numpy = kind not in {"bfloat", "opaque"} and (size <= 8 or kind == "complex")
        self.numpy = np.dtype(plain if is_in_numpy else f"V{size}")

    def number(self, bits):
        data = bits.to_bytes(self.size, "little")
        match self.kind:
            case "float":
                return np.frombuffer(data, self.numpy).item()
            case "bfloat":
                return struct.unpack("f", bytes(2) + data)[0]
            case "complex":
                return complex(*struct.unpack(2 * FLOATS[self.size // 2], data))
        return int.from_bytes(data, "little", signed=self.kind == "signed")

    def bits(self, number):
        match self.kind:
            case "float":
                data = self.numpy.type(number).tobytes()
            case "bfloat":
                data = struct.pack("f", number)[2:]
            case "complex":
                data = struct.pack(2 * FLOATS[self.size // 2], number.real, number.imag)
            case _:
                data = number.to_bytes(self.size, "little", signed=self.kind == "signed")
        return int.from_bytes(data, "little")


class FrontEnd:
    def __init__(self, memory, handle, method, element):
        self.memory, self.handle, self.type = memory, handle, element
        self.name, self.method = method, getattr(handle, method)
        self.parameters = inspect.signature(self.method).parameters
        self.my_pe, self.n_pes = handle.my_pe, handle.n_pes
        self.sync, self.quiet, self.relax = handle.sync, handle.quiet, handle.relax

    def view(self, span):
        allocation, start, size = span
        return self.memory[allocation][start : start + size]

    def read(self, span):
        view = self.view(span)
        return bytes(view.read() if isinstance(view, symheap.Sym) else view)

    def write(self, span, data):
        self.view(span)[:] = np.frombuffer(data, np.uint8)

    def put(self, dest, source, pe):
        self.handle.put(self.view(dest), self.view(source), pe)

    def wait_for_signal(self, flag, value):
        self.handle.wait_until(self.view(flag).cast("uint64"), symheap.Cmp.Ne, value)

    def sum(self, value):
        return self.handle.sum_reduce_value(value, dtype="uint64")

    def collect(self, data):
        return bytes(self.handle.collect_vec(data))

    def argument(self, name, kind, parts):
        match kind:
            case "memory":
                view = self.view(parts)
                if isinstance(view, symheap.Sym):
                    return view.cast("uint64" if name == "flag" else self.type.name)
                return view.view(self.type.numpy)
            case "array":
                span, shape, strides = parts
                flat = self.argument(name, "memory", span)
                return strided(flat, shape, strides, self.type.numpy)
            case "value":
                return self.type.number(parts)
            case "values":
                return [self.type.number(bits) for bits in parts]
            case "cmp":
                return getattr(symheap.Cmp, parts)
            case "signal":
                return (symheap.Signal.Add if parts[1] else symheap.Signal.Set)(parts[0])
        return parts

    def invoke(self, given):
        arguments = {
            name: self.argument(name, *given[name]) for name in self.parameters if name != "dtype"
        }
        if "dtype" in self.parameters:
            arguments["dtype"] = self.type.name
        result = self.method(**arguments)
        if isinstance(result, np.ndarray):
            data, size = result.tobytes(), self.type.size
            return [
                int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)
            ]
        if result is None or isinstance(result, list):
            return result or []
        is_count = isinstance(result, bool) or "_any" in self.name or self.name == "collect"
        return [int(result) if is_count else self.type.bits(result)]


def strided(flat, shape, strides, dtype):
    if isinstance(flat, symheap.Sym):
        flat = np.asarray(flat.cast("uint8")).view(dtype)
    return np.lib.stride_tricks.as_strided(
        flat, shape, [stride * flat.itemsize for stride in strides]
    )


def main():
    chosen, failures = set(Path(sys.argv[1]).read_text().split()), {}
    with symheap.start() as world:
        size, n = matrix_checks.allocation_size(world.n_pes()), world.n_pes()
        memory = {
            "Symmetric": world.alloc(size, "uint8"),
            "Host": world.alloc(size, "uint8", heap="host"),
            "Private": np.zeros(size // 16 + 1, np.clongdouble).view(np.uint8),
        }
        handles = [world, world.split_strided(n - 1, -1, n).ctx()]
        for index, (name, method, on_context, element) in enumerate(matrix_checks.cells()):
            if name in chosen:
                own = matrix_checks.check(
                    index, FrontEnd(memory, handles[on_context], method, Type(*element))
                )
                text = bytes(
                    world.collect_vec(
                        b"" if own is None else f"PE {world.my_pe()}: {own}\n".encode()
                    )
                )
                failures[name] = text.decode()
        if world.my_pe() == 0:
            print(json.dumps(failures))


if __name__ == "__main__":
    main()
