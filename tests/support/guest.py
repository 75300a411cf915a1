"""A QEMU guest with a real kernel and systemd, driven from the host through tests/guest/agent.py."""

import contextlib
import functools
import json
import re
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from product import BUILD, ROOT, TOP, run, running

DEFAULTS = ["KeepFree=100M", "Burst=infinity"]
FASTER = "mitigations=off no_timer_check cryptomgr.notests init_on_alloc=0 nokaslr norandmaps"
# The same on every guest, whatever its page size.
HUGE_PAGES = "default_hugepagesz=2M"
STORE = "/var/lib/corecatch/crashes"
KNOBS = "sysctl -n kernel.core_pattern kernel.core_pipe_limit fs.suid_dumpable"
HANDLER = "/usr/libexec/corecatch-handler"
ARGUMENTS = "P=%P I=%I u=%u g=%g s=%s c=%c d=%d F=%F"
# In a script, the PID of the handler or the storer that a test has stopped.
STOPPED = "$(pgrep -r T '^corecatch-')"

# Each system is a kernel of that name, on one of the images of image.sh.
IMAGES = {
    "5.10": "debian12",
    "6.1": "debian12",
    "6.12": "debian13",
    "testing": "testing",
    "arm64": "arm64",
    "arm64-16k": "arm64",
    "testing-on-13": "debian13",  # only for the socket under SELinux
}
# For the parameters of a fixture. "+socket" is the same system with Intake=socket. CI runs only the first.
BOTH_INTAKES = ["testing", pytest.param("testing+socket", marks=pytest.mark.long)]
OTHER_SYSTEMS = ["5.10", "6.1", "6.12", "arm64", "arm64-16k"]
EVERY_SYSTEM = [*BOTH_INTAKES, *(pytest.param(name, marks=pytest.mark.long) for name in OTHER_SYSTEMS)]


def as_service(command):
    """For a script: runs the command as a daemon, whose parent is the first process, and waits for its output."""
    return f"setsid -f {command} | cat"


@functools.cache
def image_folder(name):
    return Path(run(TOP / "tests/guest/image.sh", name, timeout=1200).stdout.strip())


@functools.cache
def arm64_options():
    """Builds the project for arm64, and gives the options with which clang builds other programs for it."""
    return run(TOP / "tests/guest/arm64.sh", timeout=1200).stdout.split()


def emulator(kernel):
    if IMAGES[kernel] == "arm64":
        # The first option signs addresses by a quick method. Long vectors are slow to emulate.
        machine = ["-M", "virt", "-cpu", "max,pauth-impdef=on,sve-max-vq=2"]
        return ["qemu-system-aarch64", *machine, "-initrd", image_folder("arm64") / f"initrd-{kernel}"], "ttyAMA0"
    if re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()) and Path("/dev/kvm").exists():
        return ["qemu-system-x86_64", "-accel", "kvm", "-cpu", "host"], "ttyS0"
    # This model is quick to emulate, and has protection keys.
    return ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64,+xsave,+xsaveopt,+pku"], "ttyS0"


@contextlib.contextmanager
def booted(system="testing", disks=(), cpus=1, memory="2G", options="selinux=0 audit=0", second_node=None):
    """Changes to the root disk last through a reboot, but not past the block. Leaving it is a power cut.

    second_node is the size of a further NUMA node, which has no CPU. It is in M, and memory then in G.
    """
    kernel, _, intake = system.partition("+")
    image = image_folder(IMAGES[kernel])
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/agent")
        listener.listen()
        listener.settimeout(60)
        argv, console = emulator(kernel)
        if second_node:
            for number, size in enumerate([memory, second_node]):
                argv += ["-object", f"memory-backend-ram,id=node{number},size={size}"]
                argv += ["-numa", f"node,memdev=node{number}" + f",cpus=0-{cpus - 1}" * (number == 0)]
            memory = int(memory[:-1]) * 1024 + int(second_node[:-1])
        argv += ["-smp", cpus, "-m", memory, "-nic", "none", "-nodefaults"]
        argv += ["-display", "none", "-serial", f"file:{folder}/console", "-kernel", image / f"vmlinuz-{kernel}"]
        argv += ["-append", f"root=/dev/nvme0n1 rw console={console} quiet panic=-1 {FASTER} {HUGE_PAGES} {options}"]
        argv += ["-drive", f"file={image}/root.img,format=raw,if=none,id=root,snapshot=on"]
        argv += ["-device", "nvme,drive=root,serial=root", "-device", "virtio-serial-pci"]
        argv += ["-chardev", f"socket,id=agent,path={folder}/agent", "-device", "virtserialport,chardev=agent"]
        for disk in disks:
            argv += ["-drive", f"file={disk},format=raw,if=virtio"]
        with running(*argv, stdout=subprocess.DEVNULL), listener.accept()[0] as connection:
            connection.settimeout(900)
            yield Guest(connection.makefile("rwb"), Path(folder, "console"), kernel, intake or "pipe")


class Guest:
    def __init__(self, port, console, kernel, intake):
        self.port, self.console, self.kernel, self.intake = port, console, kernel, intake
        self.is_arm64 = IMAGES[kernel] == "arm64"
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
        # On a busy machine, an emulated arm64 takes minutes to make and remove many mappings.
        self.send(script, data, max(timeout, 800) if self.is_arm64 else timeout)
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
        names = ["crasher", "corecheck", "tiny32", "bothways", "fuseserver", "hostile-reader"]
        names += ["bothways_socket.so", "faults.so", "mocks.so", "pause.so", "plugin.so"]
        build = BUILD
        if self.is_arm64:
            arm64_options()
            build = TOP / "build-arm64"
        self.copy_in(build / "tests/programs", "/usr/local/bin", *names)

    def install(self):
        self.install_programs()
        self.copy_in(TOP / "build-arm64/root" if self.is_arm64 else ROOT, "/")
        self.configure()

    def configure(self, *lines):
        self.write("/etc/corecatch.conf.d/test.conf", "\n".join([*DEFAULTS, f"Intake={self.intake}", *lines, ""]))

    def register(self):
        """Has crashes go to the installed handler through this guest's intake. No daemon is started."""
        if self.intake == "socket":
            self.run("systemctl start corecatch-listener")
        self.run("corecatch register")
        self.await_intake()

    def await_intake(self):
        start = "@@" if self.intake == "socket" else "|"
        self.wait(f"grep -q '^{start}.*corecatch' /proc/sys/kernel/core_pattern")

    def start_units(self):
        self.run("systemctl enable --now corecatch; systemctl start corecatchd")
        self.await_verification()

    def await_verification(self):
        """Gives "success", or how corecatch-verify.service failed."""
        self.wait("! systemctl list-jobs | grep -q corecatch && ! systemctl -q is-active corecatch-verify")
        return self.run("systemctl show -P Result corecatch-verify").strip()

    def route(self, *variables, both_ways=False, under=""):
        """Has crashes go to a handler with these variables. With both_ways, /tmp/kernel gets the kernel's stream."""
        if both_ways and self.intake == "socket":
            variables = [*variables, "LD_PRELOAD=/usr/local/bin/bothways_socket.so:$LD_PRELOAD"]
        exports = "".join(f"export {variable}\n" for variable in variables)
        script = f"""printf '#!/bin/sh\\n%s\\nexec {under} {HANDLER} "$@"\\n' '{exports}' >/tmp/wrapper
            chmod +x /tmp/wrapper\n"""
        program = "/tmp/wrapper" if variables else HANDLER

        if self.intake == "socket":
            script += f"""if test -S /run/test.socket; then kill $(</tmp/listener); rm /run/test.socket; fi
                {program} --listen=/run/test.socket >/dev/null 2>&1 &
                echo $! >/tmp/listener; until test -S /run/test.socket; do kill -0 $!; sleep 0.05; done\n"""
            pattern = "@@/run/test.socket"
        else:
            pattern = f"|{'/usr/local/bin/bothways /tmp/kernel ' * both_ways}{program} {ARGUMENTS}"
        self.run(script + f"echo '{pattern}' >/proc/sys/kernel/core_pattern")

    def route_with_fault(self, kind, at, call, *preloads, **options):
        """See tests/programs/faults.c. /tmp/counter counts the calls."""
        libraries = ":".join(f"/usr/local/bin/{name}" for name in ("faults.so", *preloads))
        self.write("/tmp/counter", bytes(64))
        fault = f"FAULT_COUNTER=/tmp/counter FAULT_KIND={kind} FAULT_AT={at} FAULT_CALL={call}"
        self.route(f"LD_PRELOAD={libraries}", fault, **options)

    @property
    def dense_method(self):
        """How a core without holes is taken from the stream."""
        return "copy" if self.intake == "socket" else "splice"

    def has_kernel(self, version):
        release = re.match(r"(\d+)\.(\d+)", self.run("uname -r"))
        return tuple(map(int, release.groups())) >= version

    def record(self, selector=""):
        return json.loads(self.run(f"corecatch info --no-wait --json {selector}"))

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
