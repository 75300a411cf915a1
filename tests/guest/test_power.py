"""Power loss. Captures, compressions and prunes are each frozen at some call, and then the guest is killed."""

import json

import pytest
from guest import booted
from product import run

FILESYSTEMS = {"ext4": "/dev/vda", "xfs": "/dev/vdb"}
MOUNT = "; ".join(
    f"mkdir -p /{kind}; modprobe virtio_blk; mount {device} /{kind}" for kind, device in FILESYSTEMS.items()
)
HANDLER, DAEMON, CLI = "/usr/libexec/corecatch-handler", "/usr/libexec/corecatchd", "corecatch"

# The work, and the call at which it is frozen.
CUTS = [
    *(("capture", call, at) for call, at in [("splice-to-file", 2), ("fsync", 1), ("renameat", 3), ("renameat", 4)]),
    *(("compress", call, at) for call, at in [("pwrite", 2), ("renameat", 2), ("renameat", 3), ("unlinkat", 1)]),
    *(("prune", call, at) for call, at in [("unlinkat", 2), ("fsync", 1), ("unlinkat", 6)]),
]


def prepare(work, option):
    capture = f"{HANDLER} {option} </tmp/core"
    if work == "capture":
        return capture, capture
    if work == "compress":
        return f"{capture}; {DAEMON} {option} --once; sed -i /Compress/d $conf", f"{DAEMON} {option} --once"
    return f"{capture}; {capture}; {capture}; echo MaxUse=1M >>$conf", f"{CLI} {option} prune"


@pytest.mark.long
def test_the_promises_hold_after_a_power_cut(scratch, tiny_core):
    disks = [scratch / kind for kind in FILESYSTEMS]
    for disk in disks:
        run("truncate", "-s", "400M", disk)
        run(f"mkfs.{disk.name}", "-q", disk)
    stores = [(f"/{kind}/{number}", *cut) for kind in FILESYSTEMS for number, cut in enumerate(CUTS)]

    def start(guest):
        guest.install()
        guest.write("/tmp/core", tiny_core.path.read_bytes())
        guest.run(MOUNT)

    with booted("6.1", disks=disks) as guest:
        start(guest)
        for store, work, _, _ in stores:
            settings = rf"Directory={store}\nKeepFree=0\nMaxUse=infinity\nMethod=splice\nChunkSize=1M\nCompress=no\n"
            guest.run(f"conf={store}.conf; printf '{settings}' >$conf; {prepare(work, '--config=$conf')[0]}")
        guest.run("sync")
        for store, work, call, at in stores:
            guest.run(
                f"""head -c 64 /dev/zero >/tmp/counter$$; conf={store}.conf
                LD_PRELOAD=/usr/local/bin/faults.so FAULT_COUNTER=/tmp/counter$$ FAULT_KIND=stop FAULT_AT={at} \\
                    FAULT_CALL={call} {prepare(work, "--config=$conf")[1]} &
                until pgrep -r T -s 0; do kill -0 $!; sleep 0.1; done"""
            )

    with booted("6.1", disks=disks) as guest:
        start(guest)
        for store, work, call, at in stores:
            option = f"--config={store}.conf"
            guest.run(f"{DAEMON} {option} --once")
            listed = guest.run(f"{CLI} {option} list --json 2>&1")
            assert listed.startswith("["), f"{work}, {call} {at}: {listed}"
            records = json.loads(listed)
            place = f"{store}, cut in a {work} at {call} {at}: {records}"

            named = {record[key] for record in records for key in ("core", "stacks") if record[key]}
            named |= {f"{store}/crashes/{record['id']}.json" for record in records}
            assert (
                set(guest.run(f"find {store}/crashes {store}/binaries/*.partial -type f || true").split()) == named
            ), place
            assert "capturing" not in [record["outcome"] for record in records], place
            assert records[-1 if work == "prune" else 0]["outcome"] == "complete", place
            for record in records:
                if record["core"]:
                    guest.run(f"{CLI} {option} dump {record['id']} | cmp - /tmp/core")
