"""The defaults are never worse than Release=hold.

A process is made of a part, and what follows its crash is an act. Each pair runs under both settings, while the handler
is paused after the release. The act must end alike, and each core must be the kernel's own stream, byte for byte.
"""

import random
from typing import NamedTuple

import pytest
from guest import STORE, booted

CGROUP = "/sys/fs/cgroup/pod"
SAMPLE_SIZE = 8


class Part(NamedTuple):
    words: str = ""  # for the crasher
    folder: str = ""  # that holds $file; without one, no act on the file applies
    before: str = ""
    wrapper: str = ""
    program: str = "/usr/local/bin/crasher"
    is_command: bool = False
    is_released: bool = False  # so that holding everything would not pass


DUMPED = "filter=0x3f"
OLD = "touch -d yesterday $file"
OVERLAY = "mount -t overlay -o index=on,lowerdir=/srv/data,upperdir=/srv/upper,workdir=/srv/work none /opt"
COMMIT_LIMIT = """committed=$(awk '/Committed_AS/ { print $2 }' /proc/meminfo)
    sysctl -q vm.overcommit_kbytes=$((committed + 900000)) vm.overcommit_memory=2"""
# Page cache would count as room.
FULL_NODE = """mount -t tmpfs -o mpol=bind:1 none /mnt; sync; echo 3 >/proc/sys/vm/drop_caches
    fallocate -l $(awk '/MemFree/ { print $4 - 36000 }' /sys/devices/system/node/node1/meminfo)K /mnt/ballast"""
PASSING = "mount -t tmpfs none /mnt; cp /usr/local/bin/{crasher,plugin.so} /srv/data/file /mnt"

PARTS = {
    "plain": Part(is_released=True),
    "threads": Part("threads=8 robust", is_released=True),
    "shared-memory": Part("shared", is_released=True),
    "huge-pages": Part("hugeheap thp", is_released=True),
    "hugetlb": Part("hugetlb"),
    "sysv": Part("sysv"),
    "userfaultfd": Part("uffd"),
    "ring": Part("uring=polling"),
    "ring-in-own-memory": Part("ownring"),
    "own-thread-id": Part("tidword", is_released=True),
    "guard-page": Part("protnone guard", is_released=True),
    "swapped": Part("swapped", before="swapon /srv/swap", is_released=True),
    "full-node": Part("node=1", before=FULL_NODE),
    "roomy-node": Part("node=1", is_released=True),
    "sparse-file": Part("privatefile=$file", "/dev/shm", is_released=True),
    "store-on-tmpfs": Part(before=f"mount -t tmpfs -o mode=755 none {STORE}", is_released=True),
    "port-and-lock": Part("listen=7000 lockfile=$file", "/srv/data", is_released=True),
    "mapped-flock": Part("mappedflock=$file", "/srv/data"),
    "mapped-ofd-lock": Part("mappedofd=$file", "/srv/data"),
    "private-file": Part(f"privatefile=$file {DUMPED}", "/srv/data", is_released=True),
    "shared-file": Part(f"sharedfile=$file {DUMPED}", "/srv/data", is_released=True),
    "read-file": Part(f"sharedread=$file {DUMPED}", "/srv/data", is_released=True),
    "old-read-file": Part(f"sharedread=$file {DUMPED}", "/srv/data", OLD, is_released=True),
    "peer": Part(f"sharedread=$file {DUMPED}", "/srv/data", f"start crasher scribble=$file; {OLD}", is_released=True),
    "tmpfs-file": Part(f"sharedfile=$file {DUMPED}", "/dev/shm", is_released=True),
    "full-tmpfs": Part("sharedfile=$file", "/srv/small-tmpfs"),
    "full-disk": Part("sharedfile=$file", "/srv/small-disk"),
    "device": Part("device=/srv/small-tmpfs/file-device", before="cp -a /dev/loop7 /srv/small-tmpfs/file-device"),
    "overlay": Part("readfile=/opt/file", wrapper=f"""unshare -m sh -ec '{OVERLAY}; exec "$@"' -"""),
    "commit-limit": Part("reserve=500M", before=COMMIT_LIMIT),
    "tight-cgroup": Part("hugeheap", before=f"echo 36M >{CGROUP}/memory.max"),
    "roomy-cgroup": Part("hugeheap", before=f"echo 56M >{CGROUP}/memory.max", is_released=True),
    "passing-mount": Part("load=/mnt/plugin.so sharedread=$file", "/mnt", PASSING, program="/mnt/crasher"),
    "command": Part(before="cp /usr/local/bin/crasher /srv/app", program="/srv/app", is_command=True),
    "command-on-a-mount": Part("sharedfile=$file", "/mnt", PASSING, program="/mnt/crasher", is_command=True),
}

ACTS = {
    "restart": "start $wrapper $program $words",
    "dirty-cache": "start $wrapper $program $words; in_pod dd if=/dev/zero of=/srv/log bs=1M count=24",
    "rewrite": "pkill -USR2 --cgroup /pod || true; dd if=/dev/urandom of=$file bs=1M count=3 conv=notrunc",
    "truncate": ": >$file",
    "recreate": "rm $file; fallocate -l 4M $file",
    "chmod": "chmod 604 $file; chown 1001 $file; ln $file $file-twin",
    "unmount": "umount /mnt",
    "overwrite": "cp /usr/local/bin/corecheck $program",
}

# These have once been worse than a hold.
ALWAYS = {
    ("peer", "rewrite"),
    ("old-read-file", "chmod"),
    ("old-read-file", "rewrite"),
    ("full-tmpfs", "recreate"),
    ("userfaultfd", "restart"),
    ("roomy-cgroup", "dirty-cache"),
    ("device", "restart"),
    *((name, "restart") for name in ("ring-in-own-memory", "own-thread-id", "guard-page", "swapped", "full-node")),
    ("commit-limit", "restart"),
    ("overlay", "restart"),
    ("command", "overwrite"),
    ("command-on-a-mount", "unmount"),
}


def applies(part, act):
    needs = {"unmount": part.folder == "/mnt", "overwrite": part.is_command}
    return needs.get(act, bool(part.folder) or "$file" not in ACTS[act])


def pairs():
    every = [(name, act) for name, part in PARTS.items() for act in ACTS if applies(part, act)]
    sample = ALWAYS | set(random.Random(1).sample(every, SAMPLE_SIZE))
    return [pytest.param(*pair, marks=[] if pair in sample else pytest.mark.long) for pair in every]


@pytest.fixture(scope="module")
def guest():
    with booted(cpus=2, second_node="256M") as machine:
        machine.install()
        machine.route("LD_PRELOAD=/usr/local/bin/pause.so", both_ways=True)
        machine.run(
            f"""echo +memory >/sys/fs/cgroup/cgroup.subtree_control; ip link set lo up; modprobe -a overlay loop
            sysctl -q vm.nr_hugepages=2 kernel.core_pipe_limit=0; mkdir {CGROUP}
            cd /srv; mkdir data upper work small-tmpfs small-disk; head -c 4M /dev/urandom >bytes
            fallocate -l 64M swap; chmod 600 swap; mkswap -q swap; mkdir -p {STORE}
            truncate -s 7M disk device; mkfs.ext4 -q -m 0 -O ^has_journal disk; losetup /dev/loop7 device
            echo 'none /srv/small-tmpfs tmpfs size=6M' >>/etc/fstab
            echo '/srv/disk /srv/small-disk ext4 loop' >>/etc/fstab; mount small-tmpfs; mount small-disk"""
        )
        yield machine


# "start" gives a daemon, whose parent is the first process, once it has set itself up.
FUNCTIONS = f"""
in_pod() {{ (echo $BASHPID >{CGROUP}/cgroup.procs; exec "$@"); }}
start() {{ read -r pid rest < <(in_pod setsid -f "$@" wait); }}
start_command() {{ read -r pid rest < <(in_pod sh -c '"$@" wait; true' - "$@"); }}
"""
CLEAN_UP = f"""rm -f /tmp/pause; echo 1 >{CGROUP}/cgroup.kill; echo max >{CGROUP}/memory.max
sysctl -q vm.overcommit_memory=0
while pgrep -x 'corecatch-handl|bothways' || grep . {CGROUP}/cgroup.procs; do sleep 0.1; done
for folder in /mnt {STORE}; do ! mountpoint -q $folder || umount $folder; done; swapoff -a
rm -f {STORE}/* /tmp/kernel* /srv/log /srv/{{data,small-*}}/file* /dev/shm/*"""


def play(guest, part, act, setting):
    """Gives whether the act went well, and the record."""
    guest.configure("Compress=no", setting)
    script = f"""{FUNCTIONS}
        file={part.folder or "/srv/data"}/file; program={part.program}; words="heap=9M {part.words}"
        cp /srv/bytes {"/srv/data/file" if part.folder == "/mnt" else "$file"}
        {part.before}
        {"start_command" if part.is_command else "start"} {part.wrapper} $program $words
        crashed=$pid; touch /tmp/pause; kill -USR1 $crashed
        while test -e /proc/$crashed; do sleep 0.05; done
        set +e; (set -e; {ACTS[act].replace("$wrapper", part.wrapper)}) >&2; echo $? $crashed; set -e
        rm /tmp/pause; until test -e /tmp/kernel.done; do sleep 0.1; done"""
    try:
        status, pid = guest.run(script).split()
        record = guest.record(pid)
        assert record["outcome"] == "complete", record["reason"]
        assert "oom_kills" not in record, record["reason"]
        guest.run(f"cmp /tmp/kernel {record['core']}")
        assert all(binary["file"] for binary in record["binaries"]), record["binaries"]
        return status == "0", record
    finally:
        guest.run(CLEAN_UP)


@pytest.mark.parametrize(("part", "act"), pairs())
def test_the_defaults_end_as_a_hold_does(guest, part, act):
    went_well, record = play(guest, PARTS[part], act, "Release=auto")
    went_well_when_held, _ = play(guest, PARTS[part], act, "Release=hold")
    assert (went_well, went_well_when_held) == (True, True)
    assert record["released_early"] == PARTS[part].is_released, record.get("not_early")
