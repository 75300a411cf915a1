"""A QEMU guest with a real kernel and systemd, driven from the host through tests/guest/agent.py."""

import contextlib
import fcntl
import json
import re
import socket
import subprocess
import tempfile
from pathlib import Path

from product import CACHE, PROGRAMS, ROOT, TOP, run, running

DEFAULTS = ["KeepFree=100M", "Burst=infinity"]
FASTER = "mitigations=off no_timer_check cryptomgr.notests init_on_alloc=0 audit=0 nokaslr norandmaps"
STORE = "/var/lib/corecatch/crashes"


def image_folder():
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "guest.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return Path(run(TOP / "tests/guest/image.sh", timeout=1200).stdout.strip())


def accelerator():
    has_hardware = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()) and Path("/dev/kvm").exists()
    # This model is quick to emulate, and has protection keys.
    return (
        ["-accel", "kvm", "-cpu", "host"] if has_hardware else ["-accel", "tcg", "-cpu", "qemu64,+xsave,+xsaveopt,+pku"]
    )


@contextlib.contextmanager
def booted(kernel="6.1", disks=(), cpus=1, memory="2G", options=""):
    """Changes to the root disk last through a reboot, but not past the block. Leaving it is a power cut."""
    image = image_folder()
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/agent")
        listener.listen()
        listener.settimeout(60)
        argv = ["qemu-system-x86_64", *accelerator(), "-smp", cpus, "-m", memory, "-nic", "none", "-nodefaults"]
        argv += ["-display", "none", "-serial", f"file:{folder}/console", "-kernel", image / f"vmlinuz-{kernel}"]
        argv += ["-append", f"root=/dev/nvme0n1 rw console=ttyS0 quiet panic=-1 {FASTER} {options}"]
        argv += ["-drive", f"file={image}/root.img,format=raw,if=none,id=root,snapshot=on"]
        argv += ["-device", "nvme,drive=root,serial=root", "-device", "virtio-serial"]
        argv += ["-chardev", f"socket,id=agent,path={folder}/agent", "-device", "virtserialport,chardev=agent"]
        for disk in disks:
            argv += ["-drive", f"file={disk},format=raw,if=virtio"]
        with running(*argv, stdout=subprocess.DEVNULL), listener.accept()[0] as connection:
            connection.settimeout(900)
            yield Guest(connection.makefile("rwb"), Path(folder, "console"))


class Guest:
    def __init__(self, port, console):
        self.port, self.console = port, console
        self.receive()

    def receive(self):
        try:
            reply = json.loads(self.port.readline())
        except (OSError, ValueError) as error:
            raise AssertionError(f"the guest does not answer:\n{self.console.read_text()[-3000:]}") from error
        return reply, self.port.read(reply["size"])

    def send(self, script, data=b"", timeout=300):
        self.port.write(json.dumps({"script": script, "size": len(data), "timeout": timeout}).encode() + b"\n" + data)
        self.port.flush()

    def run(self, script, data=b"", timeout=300):
        """Runs the script under bash -e, and gives its output."""
        self.send(script, data, timeout)
        reply, output = self.receive()
        output = output.decode(errors="replace")
        assert reply["status"] == 0, f"{script}\ngave {reply['status']}:\n{reply['stderr'][-3000:]}\n{output[-3000:]}"
        return output

    def wait(self, condition, timeout=120):
        self.run(f"until {condition}; do sleep 0.2; done", timeout=timeout)

    def assert_nowhere(self, pattern, *paths):
        """Unlike "! grep", this fails if a file is missing or cannot be read."""
        self.run(f"status=0; grep -rlE '{pattern}' {' '.join(map(str, paths))} || status=$?; test $status = 1")

    def reboot(self):
        self.send("systemctl reboot; sleep 600", timeout=900)
        while "status" in self.receive()[0]:
            pass

    def write(self, path, content):
        data = content if isinstance(content, bytes) else content.encode()
        self.run(f"mkdir -p $(dirname {path}); cat >{path}", data)

    def copy_in(self, folder, target, *names):
        archive = run("tar", "-C", folder, "-c", "--owner=0", "--group=0", *(names or ["."]), text=False).stdout
        self.run(f"mkdir -p {target}; tar -x --keep-directory-symlink --no-overwrite-dir -C {target}", archive)

    def install_programs(self):
        names = ["crasher", "corecheck", "tiny32", "bothways", "fuseserver"]
        self.copy_in(PROGRAMS, "/usr/local/bin", *names, "faults.so", "pause.so", "slowstart.so", "plugin.so")

    def install(self):
        self.install_programs()
        self.copy_in(ROOT, "/")
        self.configure()

    def configure(self, *lines):
        self.write("/etc/corecatch.conf.d/test.conf", "\n".join([*DEFAULTS, *lines, ""]))

    def record(self, selector=""):
        return json.loads(self.run(f"corecatch info --json {selector}"))

    def finished(self, pid, step=None):
        """The record of the crash, once its capture, or a later step, has ended."""
        mark = rf'"{step}": \{{\s*"state": "done"' if step else '"outcome": "(?!capturing)'
        self.wait(f"grep -qsPz '{mark}' {STORE}/*-{pid}.json")
        return self.record(pid)

    def crash(self, command, step=None):
        """Runs a command that prints the crasher's line. Gives the record, with the heap's address added."""
        pid, address, *_ = self.run(f"{command} || true").split()
        return self.finished(pid, step) | {"heap": address}

    def check_heap(self, record, words):
        self.run(f"corecatch dump {record['id']} -o /tmp/dumped; corecheck /tmp/dumped {record['heap']} {words}")

    def journal(self, *matches):
        lines = self.run(f"journalctl --sync; journalctl --all -o json {' '.join(matches)}").splitlines()
        return [json.loads(line) for line in lines]
