"""Real crashes of several GiB, with every page touched."""

import pytest
from guest import STORE, booted
from product import GIB, run

pytestmark = pytest.mark.long

CGROUP = "/sys/fs/cgroup/small"
WRAPPER = f"""#!/bin/sh -e
echo $$ >{CGROUP}/cgroup.procs
exec /usr/libexec/corecatch-handler "$@"
"""


@pytest.fixture(scope="module")
def machine(shared):
    disk = shared / "large"
    run("truncate", "-s", "6G", disk)
    run("mkfs.ext4", "-q", disk)
    with booted("6.1", disks=[disk], memory="3600M") as guest:
        guest.install()
        guest.run("mkdir -p /var/lib/corecatch; modprobe virtio_blk; mount /dev/vda /var/lib/corecatch")
        yield guest
    disk.unlink()


@pytest.fixture
def guest(machine):
    machine.run("rm -f /etc/corecatch.conf.d/test.conf; corecatch register")
    yield machine
    machine.run(f"rm -f {STORE}/*; sync")


def assert_whole_core(guest, gib):
    """Gives the record."""
    record = guest.crash(f"crasher heap={gib}G")
    assert record["outcome"] == "complete", record["reason"]
    assert int(guest.run(f"stat -c %s {record['core']}")) > gib * GIB
    guest.run(f"corecheck {record['core']} {record['heap']} heap={gib}G")
    return record


def test_3_gib_at_the_defaults(guest):
    assert_whole_core(guest, 3)


@pytest.mark.parametrize("method", ["direct", "splice"])
def test_2_gib_with_the_handler_in_a_128_mib_cgroup(guest, method):
    guest.configure(f"Method={method}")
    guest.write("/usr/local/bin/confined", WRAPPER)
    guest.run(f"""chmod +x /usr/local/bin/confined; echo +memory +io >/sys/fs/cgroup/cgroup.subtree_control
        mkdir {CGROUP}; echo 128M >{CGROUP}/memory.max
        pattern=$(sed 's,/usr/libexec/corecatch-handler,/usr/local/bin/confined,' /proc/sys/kernel/core_pattern)
        echo "$pattern" >/proc/sys/kernel/core_pattern""")
    try:
        assert assert_whole_core(guest, 2)["method"] == method
        # The core's writes are charged to the cgroup only if the handler ran in it.
        assert max(map(int, guest.run(f"grep -oP 'wbytes=\\K\\d+' {CGROUP}/io.stat").split())) >= 2 * GIB
    finally:
        guest.wait(f"rmdir {CGROUP}")
