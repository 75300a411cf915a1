"""Real cores, made without touching core_pattern."""

import resource
import struct
from pathlib import Path

from product import CRASHER, PROGRAMS, run


class Core:
    def __init__(self, path, output, words):
        self.path, self.words = path, words
        line = next((line.split() for line in output.splitlines() if line[:1].isdigit()), [0, 0])
        self.pid, self.address = int(line[0]), line[1]
        self.size = path.stat().st_size

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def check(self, path):
        """Asserts that the file is a whole core with this one's heap."""
        run(PROGRAMS / "corecheck", path, self.address, *self.words)


def allow_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def gdb_core(path, *argv):
    script = ["-ex", "handle SIGUSR1 nostop", "-ex", "run"] + ["-ex", "continue"] * ("how=altstack" in argv)
    return run("gdb", "-q", "-batch", "-nx", *script, "-ex", f"gcore {path}", "--args", *argv).stdout


def move_notes_first(path):
    """gdb writes the notes last, and the kernel first."""
    data = path.read_bytes()
    wide = data[4] == 2
    header, entry = (struct.Struct(each) for each in (("24x3Q4x6H", "2I6Q") if wide else ("24x3I4x6H", "8I")))
    _, first, _, _, _, count, *_ = header.unpack_from(data)
    offset_field, size_field = (2, 5) if wide else (1, 4)
    out = bytearray(data[: first + count * entry.size])
    struct.pack_into("Q" if wide else "I", out, 40 if wide else 32, 0)
    struct.pack_into("3H", out, header.size - 6, 0, 0, 0)
    for index in range(count):
        fields = list(entry.unpack_from(data, first + index * entry.size))
        content = data[fields[offset_field] :][: fields[size_field]]
        out += bytes(-len(out) % 4096 if index else 0)
        fields[offset_field] = len(out)
        entry.pack_into(out, first + index * entry.size, *fields)
        out += content
    path.write_bytes(out)


def make_core(folder, *words, program=CRASHER, **options):
    """By the kernel where its pattern is a plain name, and by gdb elsewhere."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if pattern[0] in "|@" or "/" in pattern:
        output = gdb_core(folder / "core", program, *words)
        move_notes_first(folder / "core")
    else:
        # A core's notes have only 79 bytes of the command line, which the path of the checkout must not use up.
        name = str(program).replace(str(PROGRAMS), ".")
        options |= {"executable": program, "cwd": folder, "preexec_fn": allow_cores, "check": False}
        output = run(name, *words, **options).stdout
    (path,) = folder.iterdir()
    return Core(path, output, words)
