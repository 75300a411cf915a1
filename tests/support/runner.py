"""Runs commands as an ordinary user, with and without "corecatch run"."""

import os
import re
import shutil
import subprocess

from deaths import build_c
from helpers import as_user, installed_copy
from product import CRASHER, PROGRAMS, run, running

USER = 1001


class Runner:
    """Runs commands as USER, in a folder of theirs."""

    def __init__(self, tools, scratch):
        self.program, self.home = tools / "usr/bin/corecatch", scratch / "home"
        (self.home / "tmp").mkdir(parents=True)
        run("chown", "-R", f"{USER}:{USER}", self.home)
        variables = {"PATH": f"{tools}:{os.environ['PATH']}", "TMPDIR": f"{self.home}/tmp", "HOME": str(self.home)}
        self.options = as_user(USER) | {"cwd": self.home, "env": variables}

    def bare(self, *argv, **options):
        return run(*argv, check=False, **self.options | options)

    def __call__(self, *words, **options):
        done = self.bare(self.program, "run", *words, **options)
        assert not list(self.home.glob("tmp/corecatch*"))
        return done

    def start(self, *words, **options):
        return running(self.program, "run", *words, stdout=subprocess.PIPE, **self.options | options)


def install_tools(folder):
    installed_copy(folder)
    for program in (CRASHER, PROGRAMS / "tiny32"):
        shutil.copy(program, folder)
    build_c(folder / "hangs", "-g", source="hangs.c")
    return folder


def answers(done):
    return re.findall(r"^ *(?:Crashed|Snapshot): (\S+)", done.stderr, re.M)


def build_from_text(target, text, *options):
    run("gcc", "-g", "-x", "c", "-o", target, *options, "-", input=text)
    return target
