"""Real cores, made without touching core_pattern."""

import resource
from pathlib import Path

from product import CRASHER, PROGRAMS, run

WITH_CORES = PROGRAMS / "with-cores"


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
    run("gdb", "-q", "-batch", "-nx", "-ex", "run", "-ex", f"gcore {path}", "--args", *argv)


def kernel_writes_cores():
    """Whether a process that crashes leaves a core in its own folder."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    may_dump = resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY
    return may_dump and pattern.startswith("core") and "/" not in pattern


def leaving_cores():
    """A wrapper under which each process that crashes leaves core* in its folder."""
    return ["/usr/bin/prlimit", "--core=unlimited"] if kernel_writes_cores() else [WITH_CORES]


def make_core(folder, *words, program=CRASHER, **options):
    """By the kernel where its pattern is a plain name, and by a tracer elsewhere."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    # A core's notes have only 79 bytes of the command line, which the path of the checkout must not use up.
    name = str(program).replace(str(PROGRAMS), ".")
    argv = [*leaving_cores(), WITH_CORES, "--exec", program, name, *words]
    output = run(*argv, cwd=folder, check=False, **options).stdout
    (path,) = folder.iterdir()
    return Core(path, output, words)
