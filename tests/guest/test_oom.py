"""Real OOM kills, by the kernel and by systemd-oomd."""

import json
import re

import pytest
from guest import booted
from product import MIB

# A copy of the crasher.
HOG = "/usr/local/bin/hog heap={} how=pause"
SYSTEMS = ["testing", "5.10+v1", "6.1"]


@pytest.fixture(scope="module", params=SYSTEMS)
def machine(request):
    system, _, version = request.param.partition("+")
    options = "selinux=0 audit=0" + " systemd.unified_cgroup_hierarchy=0" * (version == "v1")
    with booted(system, memory="640M", options=options) as guest:
        guest.has_version_1 = version == "v1"
        guest.install()
        guest.run("cp /usr/local/bin/crasher /usr/local/bin/hog; sysctl -q kernel.printk=1")
        guest.configure("[Hook copy]", "Command=dd of=/home/user1/record", "User=user1")
        guest.start_units()
        yield guest


@pytest.fixture
def guest(machine):
    machine.run("corecatch rm --since=@1 >/dev/null 2>&1 || true")
    return machine


def kills(guest, count):
    guest.wait(f'test $(corecatch list --json | grep -c \'"kind": "oom"\') -ge {count}')
    records = json.loads(guest.run("corecatch list --json"))
    assert len(records) == count, records
    return records


def counted(guest, series):
    return sum(map(int, re.findall(rf"^corecatch_{series}\S* (\d+)", guest.run("corecatch metrics"), re.M)))


def run_out(guest, unit, *properties, command=None):
    words = " ".join(f"-p {each}" for each in properties)
    guest.run(f"systemd-run -q --wait --collect --uid=user1 -u {unit} {words} {command or HOG.format('1G')} || true")


def test_a_kill_in_a_cgroup_reaches_everything_but_coredumpctl(guest):
    run_out(guest, "billing", "MemoryMax=32M")
    (record,) = kills(guest, 1)
    assert (record["service"], record["program"], record["uid"]) == ("billing.service", "hog", 1001)
    assert record["memory_limit_bytes"] == 32 * MIB
    assert 28 * MIB < record["rss_bytes"] < 40 * MIB
    assert "its cgroup had reached its memory limit of 32M" in record["cause"]
    assert record["core"] is None

    guest.finished(record["pid"], "copy")
    assert json.loads(guest.run("cat /home/user1/record"))["id"] == record["id"]
    for verb in ("list", "top", "info", "report"):
        assert re.search("OOM|oom", guest.run(f"corecatch {verb}"))
    assert record["id"] in guest.run("setpriv --reuid=1001 corecatch list")
    assert counted(guest, 'oom_kills_total{service="billing') == 1
    assert counted(guest, "crashes_total") == 0
    assert len(guest.journal("CORECATCH_KIND=oom", f"CORECATCH_ID={record['id']}")) == 1
    assert "hog" not in guest.run("coredumpctl list 2>&1 || true")


def test_each_is_recorded_once_across_restarts_and_none_is_forged(guest):
    before = counted(guest, "oom_kills_total")
    guest.run("systemctl stop corecatchd")
    run_out(guest, "missed", "MemoryMax=16M")
    guest.run(
        """dmesg -t | sed -n '/invoked oom-killer/,$p' | grep -E 'oom-kill|Killed' | sed s/hog/forged/g >/tmp/lines
        while read -r line; do echo "<3>$line" >/dev/kmsg; done </tmp/lines
        echo 'Killed /forged.service due to memory pressure for / being 9%' >>/tmp/lines
        setpriv --reuid=1001 systemd-cat -t systemd-oomd </tmp/lines
        systemctl start corecatchd"""
    )
    kills(guest, 1)
    guest.run("systemctl restart corecatchd; /usr/libexec/corecatchd --once")
    assert kills(guest, 1)[0]["service"] == "missed.service"
    assert counted(guest, "oom_kills_total") == before + 1
    assert counted(guest, "oom_kills_unnamed_total") == 0


def test_a_parents_limit_and_the_machines(guest):
    guest.run("systemctl set-property --runtime shop.slice MemoryMax=48M")
    run_out(guest, "inner", "Slice=shop.slice")
    run_out(guest, "greedy", "OOMScoreAdjust=1000")
    inner, greedy = kills(guest, 2)
    assert "its parent cgroup /shop.slice" in inner["cause"]
    assert inner["memory_limit_bytes"] == 48 * MIB
    total = int(guest.run("awk '/MemTotal/ { print $2 }' /proc/meminfo")) << 10
    assert "the machine had run out" in greedy["cause"]
    assert greedy["memory_limit_bytes"] == total
    assert (inner["service"], greedy["service"]) == ("inner.service", "greedy.service")


def test_a_group_and_a_pod(guest):
    uid, container = "11111111-7d1a-4a55-9d55-3a1c2b3d4e5f", "a" * 64
    cgroup = f"/sys/fs/cgroup{'/memory' * guest.has_version_1}/kubepods/pod{uid}/{container}"
    limits = f"echo 32M >{cgroup}/memory.limit_in_bytes"
    if not guest.has_version_1:
        limits = f"""echo +memory | tee {cgroup}/../{{../,}}cgroup.subtree_control
            echo 32M >{cgroup}/memory.max; echo 1 >{cgroup}/memory.oom.group"""
    guest.run(
        f"""mkdir -p {cgroup} /var/log/pods/shop_api-1_{uid}/main /var/log/containers; {limits}
        ln -s ../pods /var/log/containers/api-1_shop_main-{container}.log
        sh -c 'echo $$ >{cgroup}/cgroup.procs; sleep 600 & sleep 600 &
            exec {HOG.format("1G")} threads=4' >/dev/null 2>&1 || true
        xargs -r kill <{cgroup}/cgroup.procs || true"""
    )
    first, *others = kills(guest, 1 if guest.has_version_1 else 3)
    assert first["program"] == "hog"
    assert "oom.group" not in first["cause"]
    assert all(other["program"] == "sleep" and "memory.oom.group" in other["cause"] for other in others)
    for record in (first, *others):
        assert (record["service"], record["pod"], record["memory_limit_bytes"]) == ("shop/main", "api-1", 32 * MIB)


def test_kills_that_the_log_has_lost_are_counted(guest):
    guest.run("systemctl stop corecatchd")
    run_out(guest, "lost", "MemoryMax=16M")
    guest.run(
        """sysctl -q kernel.printk_devkmsg=on
        for i in {1..1500}; do printf '<7>%0900d\\n' $i; done >/dev/kmsg
        systemctl start corecatchd"""
    )
    guest.wait("corecatch metrics | grep -x 'corecatch_oom_kills_unnamed_total 1'")
    run_out(guest, "named", "MemoryMax=16M")
    assert kills(guest, 1)[0]["service"] == "named.service"
    assert counted(guest, "oom_kills_unnamed_total") == 1


def test_systemd_oomd():
    with booted(memory="640M") as guest:
        guest.install()
        guest.write("/etc/systemd/oomd.conf.d/test.conf", "[OOM]\nDefaultMemoryPressureDurationSec=1s\n")
        guest.run("cp /usr/local/bin/crasher /usr/local/bin/hog; systemctl start systemd-oomd corecatchd")
        guest.run("systemctl set-property --runtime shop.slice ManagedOOMMemoryPressure{=kill,Limit=5%}")
        run_out(guest, "slow", "Slice=shop.slice", "MemoryHigh=32M", "RuntimeMaxSec=200")
        kills(guest, 1)
        guest.run("systemctl restart corecatchd; /usr/libexec/corecatchd --once")
        (record,) = kills(guest, 1)
        assert record["service"] == "slow.service"
        assert record["rss_bytes"] > 16 * MIB
        assert "systemd-oomd" in record["cause"]
        assert "/shop.slice" in record["cause"]
