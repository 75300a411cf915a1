"""Replicas in one tight cgroup crash together and restart at once, over and over.

It runs on the benchmark's machine and inside a guest, so it needs nothing but the standard library. Whoever runs it has
set core_pattern, and made the cgroup. It prints its counts as JSON.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

REPLICAS = 4
SLACK_MIB = 32  # for page tables and the programs themselves


class Replica:
    """A worker, whose parent only waits for it. The word "dirty" has it first write a file as large as its heap."""

    def __init__(self, options, mib, *words):
        self.heap, self.words = f"heap={mib}M", words
        self.file = Path(options.scratch, f"stress-{os.urandom(8).hex()}")
        script = f"echo $$ >{options.cgroup}/cgroup.procs; "
        if "dirty" in words:
            script += f"dd if=/dev/zero of={self.file} bs=1M count={mib} status=none; "
        argv = ["sh", "-ec", script + 'exec "$@"', "-", options.crasher, "timed", self.heap, "wait"]
        argv += [word for word in words if word != "dirty"]
        self.parent = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, start_new_session=True)
        pid, self.address, *_ = self.parent.stdout.readline().split() or ["0", ""]
        self.pid = int(pid)

    def is_alive(self):
        return bool(self.address) and self.parent.poll() is None

    def end(self, signal_number=signal.SIGKILL):
        if self.is_alive():
            os.kill(self.pid, signal_number)
        self.parent.communicate()
        self.file.unlink(missing_ok=True)


def is_handler_of(folder, pids):
    """A pipe's handler has the PID in its arguments. One that the listener has forked only has the folder open."""
    arguments = (folder / "cmdline").read_bytes()
    if b"\0--listen=" not in arguments:
        return any(f"\0P={pid}\0".encode() in arguments for pid in pids)
    for link in (folder / "fd").iterdir():
        with contextlib.suppress(OSError):
            if os.readlink(link).removesuffix(" (deleted)") in [f"/proc/{pid}" for pid in pids]:
                return True
    return False


def handlers_of(pids):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if is_handler_of(folder, pids):
                found.append(int(folder.name))
    return found


class Stress:
    def __init__(self, options):
        self.options, self.random, self.counts = options, random.Random(1), collections.Counter()
        self.pool = concurrent.futures.ThreadPoolExecutor(REPLICAS + 1)

    def cli(self, *words):
        argv = [self.options.root / "usr/bin/corecatch", f"--config={self.options.config}", *map(str, words)]
        return subprocess.run(argv, check=True, capture_output=True).stdout

    def choose_words(self):
        return self.random.choice(self.options.traits).split()

    def start(self):
        return Replica(self.options, self.options.mib, *self.choose_words())

    def restart(self, replica, words):
        replica.end(signal.SIGUSR1)
        return Replica(self.options, self.options.mib, *words)

    def set_limit(self, mib):
        for name in ("memory.max", "memory.limit_in_bytes"):
            if (self.options.cgroup / name).exists():
                (self.options.cgroup / name).write_text(f"{mib << 20}")

    def kill_a_handler(self, pids):
        """Once its process is gone: it is then in the midst of copying, or of syncing."""
        # In an emulated guest, a handler has ended by the time that an ordinary thread has found it.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        try:
            while pids:
                time.sleep(0.002)
                gone = [pid for pid in pids if not Path(f"/proc/{pid}").exists()]
                for handler in handlers_of(gone) if gone else []:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(handler, signal.SIGKILL)
                        self.counts["handlers killed"] += 1
                        return
                pids = [pid for pid in pids if pid not in gone]
        finally:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))

    def count_fault(self, kind, details):
        """Such a fault is rare, so whoever sees the counts needs its details too."""
        self.counts.update([kind, f"{kind}: {details}"])

    def judge(self, replica):
        self.counts["crashes"] += 1
        if not json.loads(self.cli("list", "--json", replica.pid)):
            # Its handler was killed before it had started the storer.
            journal = subprocess.check_output(["journalctl", "-q", f"CORECATCH_PID={replica.pid}"])
            # Without a journal, it writes to the kernel's log.
            if journal or f"[{replica.pid}] crashed".encode() in subprocess.check_output(["dmesg"]):
                self.counts["lost with their handler"] += 1
            else:
                self.count_fault("unexplained", "no record, and nothing in the journal")
            return
        record = json.loads(self.cli("info", "--no-wait", "--json", replica.pid))
        if record["outcome"] == "capturing":
            daemon = [self.options.root / "usr/libexec/corecatchd", f"--config={self.options.config}", "--once"]
            subprocess.run(daemon, check=True, capture_output=True)
            record = json.loads(self.cli("info", "--no-wait", "--json", record["id"]))

        self.counts["released early"] += bool(record["released_early"])
        if record["outcome"] == "complete":
            argv = [self.options.corecheck, record["core"], replica.address, replica.heap]
            check = subprocess.run(argv, stderr=subprocess.PIPE, text=True)
            if check.returncode == 0:
                self.counts["right cores"] += 1
            else:
                self.count_fault("wrong cores", check.stderr)
        elif "Memory ran short" in record["reason"] and record["stacks"]:
            self.counts["given up"] += 1
        elif "handler died" in record["reason"] and record["stacks"]:
            self.counts["lost with their handler"] += 1
        else:
            self.count_fault("unexplained", record["reason"])
        self.cli("rm", record["id"])

    def run_round(self, replicas):
        """Gives the successors."""
        next_words = {replica: self.choose_words() for replica in replicas}
        # The files need room too: the kernel may kill a process before it has waited for them to be written.
        files = sum("dirty" in [*replica.words, *words] for replica, words in next_words.items())
        needed = (REPLICAS + files) * self.options.mib + SLACK_MIB
        spare = int(self.random.choice(self.options.spare) * self.options.mib)
        self.set_limit(needed + spare)
        trouble = self.random.choice(self.options.troubles)
        pids = [replica.pid for replica in replicas]

        successors = [self.pool.submit(self.restart, replica, words) for replica, words in next_words.items()]
        others = []
        if trouble == "kill":
            self.kill_a_handler(pids)
        if trouble == "neighbour":
            # It takes all the room that there would be if no old memory were kept.
            others.append(Replica(self.options, max(spare, 1)))
        successors = [successor.result() for successor in successors]
        while handlers_of(pids):
            time.sleep(0.05)

        self.counts["killed successors"] += sum(not each.is_alive() for each in successors + others)
        for other in others:
            other.end()
        for replica in replicas:
            self.judge(replica)
        return [each if each.is_alive() else self.start() for each in successors]

    def run(self):
        replicas = [self.start() for _ in range(REPLICAS)]
        try:
            while self.counts["crashes"] < self.options.crashes:
                replicas = self.run_round(replicas)
        finally:
            for replica in replicas:
                replica.end()
        return self.counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path("/"), help="under which corecatch is installed")
    parser.add_argument("--config", default="/etc/corecatch.conf")
    parser.add_argument("--crasher", default="crasher")
    parser.add_argument("--corecheck", default="corecheck")
    parser.add_argument("--cgroup", type=Path, required=True)
    parser.add_argument("--mib", type=int, required=True, help="of each replica")
    parser.add_argument("--crashes", type=int, required=True)
    parser.add_argument("--spare", type=float, nargs="+", default=[0.3, 1.7, 3, 6], help="room, in replicas")
    parser.add_argument("--traits", nargs="+", default=["", "hugeheap", "threads=8", "dirty"])
    parser.add_argument("--troubles", nargs="+", default=["none"], choices=["none", "kill", "neighbour"])
    parser.add_argument("--scratch", default="/var/tmp", help="a folder on a disk, for dirty page cache")
    print(json.dumps(Stress(parser.parse_args()).run()))


if __name__ == "__main__":
    main()
