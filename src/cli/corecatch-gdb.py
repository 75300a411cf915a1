"""What "corecatch debug" has gdb do, before and after it loads the core.

gdb's auto-load is off there, since a crashed program may have brought scripts. That also turns off this machine's own
pretty-printers, which gdb would not find anyway for binaries that lie elsewhere. So they are loaded here, by the
names of the binaries, and only from the folders of this machine's packages.
"""

import contextlib
import os
import runpy
from typing import Any

import gdb  # type: ignore[import]

SUFFIX = "-gdb.py"


class AtItsOldPath:
    """A binary as its script expects it, which finds its modules from the binary's path."""

    def __init__(self, binary: Any, path: str) -> None:
        self.binary, self.filename = binary, path

    def __getattr__(self, name: str) -> Any:
        return getattr(self.binary, name)


def plain_name(path: str) -> str:
    """Without a library's version: a container's libstdc++ is printed like this machine's."""
    return os.path.basename(path).partition(".so")[0]


def installed_scripts() -> dict[str, tuple[str, str]]:
    """By the plain name of each binary: its script, and its path."""
    scripts = {}
    for top in (os.path.join(gdb.parameter("data-directory"), "auto-load"), "/usr/lib/debug"):
        for folder, inner, names in os.walk(top):
            inner[:] = [name for name in inner if not name.startswith(".")]
            for script in (os.path.join(folder, name) for name in names if name.endswith(SUFFIX)):
                path = script[len(top) : -len(SUFFIX)]
                scripts[plain_name(path)] = script, path
    return scripts


def names_of(binary: Any) -> list[str]:
    """The program is loaded as "exe", and lies under its own name in the sysroot too."""
    if os.path.basename(binary.username) != "exe":
        return [binary.username]
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(gdb.parameter("sysroot")) for name in names)
    return [path for path in paths if os.path.exists(path) and os.path.samefile(path, binary.username)]


def load_printers() -> None:
    scripts, current_objfile = installed_scripts(), gdb.current_objfile
    for binary in gdb.objfiles():
        for name in {plain_name(name) for name in names_of(binary)} & scripts.keys():
            script, path = scripts.pop(name)
            stand_in = AtItsOldPath(binary, path)
            gdb.current_objfile = lambda stand_in=stand_in: stand_in
            try:
                runpy.run_path(script, {"gdb": gdb}, "__main__")
            except Exception as error:  # the script is another package's, and the session goes on without it
                gdb.write(f"corecatch: {script} has failed: {error}\n", gdb.STDERR)
    gdb.current_objfile = current_objfile


def explain_thread_locals() -> None:
    has_glibc = any(os.path.basename(binary.username) in ("libc.so.6", "libpthread.so.0") for binary in gdb.objfiles())
    if has_glibc and "Thread 0x" not in gdb.execute("thread", to_string=True):
        gdb.write(
            "corecatch: Thread-local variables may not show. gdb reads them with this machine's libthread_db, and that "
            "needs the same glibc as the process had, and the full core. Run gdb on a bundle in the process's image.\n",
            gdb.STDERR,
        )


def corecatch_finish() -> None:
    load_printers()
    with contextlib.suppress(gdb.error):
        explain_thread_locals()


gdb.execute(
    f"set debug-file-directory {gdb.parameter('sysroot')}/usr/lib/debug:{gdb.parameter('debug-file-directory')}"
)
