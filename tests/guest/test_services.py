"""Programs and services, with real units, interpreters and containers."""

import json

import pytest
from guest import BOTH_INTAKES, booted

pytestmark = pytest.mark.long

# It gets stuck with 6 MiB of data that do not compress, and is then sent the signal.
SCRIPT = "import os; data = os.urandom(6 << 20); os.kill(os.getpid(), 11)\n"


@pytest.fixture(scope="module", params=BOTH_INTAKES)
def machine(request):
    with booted(request.param) as guest:
        guest.install()
        guest.register()
        yield guest


@pytest.fixture
def guest(machine):
    machine.run("rm -rf /var/lib/corecatch/*")
    return machine


def records(guest):
    guest.wait("! pgrep -x corecatch-handl")
    return json.loads(guest.run("corecatch list --all --json"))


def crash_unit(guest, unit, command):
    guest.run(f"systemd-run -q --wait --collect --uid=user1 --unit={unit} -p LimitCORE=infinity {command} || true")


def test_two_units_run_two_python_scripts_as_one_user(guest):
    guest.configure("Burst=5", "Compress=no", "MaxUse=40M")
    for name in ("loop", "quiet"):
        guest.write(f"/srv/{name}.py", SCRIPT)
    for number in range(7):
        crash_unit(guest, f"loop@{number}.service", "python3 -SE /srv/loop.py")
    crash_unit(guest, "quiet", "--working-directory=/srv python3 -SE -W ignore quiet.py")

    *loop, quiet = records(guest)
    assert [record["outcome"] for record in loop] == ["complete"] * 5 + ["stacks"] * 2
    assert {(record["service"], record["program"]) for record in loop} == {("loop@.service", "/srv/loop.py")}
    assert (quiet["service"], quiet["program"], quiet["outcome"]) == ("quiet.service", "/srv/quiet.py", "complete")

    guest.configure("Compress=no", "MaxUse=40M")
    for number in range(3):
        crash_unit(guest, f"loop@{number}.service", "python3 -SE /srv/loop.py")
    assert f"Evicting the core of {loop[0]['id']}" in guest.run("corecatch prune")
    assert guest.record("quiet")["core"]

    assert 'service="quiet.service"' in guest.run("corecatch metrics")
    told = guest.journal(f"CORECATCH_ID={quiet['id']}")[-1]
    assert told["CORECATCH_SERVICE"] == "quiet.service"
    assert told["MESSAGE"].startswith("quiet.py[")


def test_a_rule_has_its_own_burst_counter(guest):
    guest.configure("Burst=1", "[Rule special]", "MatchUnit=web@special.service", "Burst=2")
    for instance in ("plain", "special", "special", "special", "plain"):
        crash_unit(guest, f"web@{instance}.service", "crasher")
    assert [record["outcome"] for record in records(guest)] == ["complete"] * 3 + ["stacks"] * 2


def test_two_containers_hold_different_programs_at_one_path(guest):
    guest.configure("Burst=1")
    guest.run(
        """for name in shop mail; do
            mkdir -p /tmp/$name/app; cd /tmp/$name; cp /usr/local/bin/crasher app/server; echo $name >>app/server
            cp --parents -L /lib/x86_64-linux-gnu/libc.so.6 /lib64/ld-linux-x86-64.so.2 .
        done
        tar -C /tmp/shop -c . | podman import -q - shop:7 >/dev/null"""
    )
    for words in ("shop:7", "shop:7", "--name=till shop:7", "--rootfs /tmp/shop", "--rootfs /tmp/mail"):
        guest.run(f"podman run --rm --network=none --ulimit=core=-1 {words} /app/server || true")

    found = [(record["service"], record["outcome"]) for record in records(guest)]
    assert found[:3] == [("localhost/shop", "complete"), ("localhost/shop", "stacks"), ("till", "complete")]
    assert found[3][0] != found[4][0]
    assert found[3][1] == found[4][1] == "complete"


def test_a_unit_inside_systemd_nspawn_is_filed_under_its_container(guest):
    guest.configure()
    # The container shares /usr, and has an empty /etc.
    inner_unit = "/usr/local/lib/systemd/system/web.service"
    guest.write(inner_unit, "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/usr/local/bin/crasher\n")
    options = "--keep-unit --register=no --volatile=yes --private-network -M shop -D / --boot"
    command = f"systemd-nspawn {options} -- systemd.firstboot=no systemd.unit=web.service"
    guest.write("/etc/systemd/system/systemd-nspawn@shop.service", f"[Service]\nDelegate=yes\nExecStart={command}\n")
    guest.run("systemctl start systemd-nspawn@shop")
    guest.wait("ls /var/lib/corecatch/crashes/*.json || ! systemctl -q is-active systemd-nspawn@shop", 200)
    assert records(guest), guest.run("journalctl -n 20 -u systemd-nspawn@shop")
    guest.run(f"systemctl kill -s KILL systemd-nspawn@shop || true; rm {inner_unit}; systemctl daemon-reload")
    crash_unit(guest, "web", "crasher")

    inner, outer = records(guest)
    assert [inner[key] for key in ("service", "runtime", "container_id", "container_unit", "unit")] == [
        *("shop/web.service", "systemd-nspawn", "shop", "web.service", "systemd-nspawn@shop.service")
    ]
    assert outer["service"] == "web.service"
    assert inner["id"] not in guest.run("corecatch list --unit web")


def test_a_unit_in_the_cgroups_of_lxc_is_filed_under_its_container(guest):
    guest.configure()
    cgroup = "/sys/fs/cgroup/lxc.payload.mail-relay-north/system.slice/web.service"
    record = guest.crash(f"mkdir -p {cgroup}; echo $$ >{cgroup}/cgroup.procs; crasher")
    assert (record["service"], record["unit"], record["runtime"]) == ("mail-relay-north/web.service", None, "lxc")
    listed = guest.run("corecatch list --container mail-relay-north")
    assert record["id"] in listed
    assert "lxc:mail-relay-north" in listed
    assert record["id"] not in guest.run("journalctl --sync; journalctl -u web")


def test_the_program_is_what_a_person_would_say_crashed(guest):
    guest.configure("Keep=record")
    guest.write("/srv/job.sh", "#!/bin/bash -e\nkill -SEGV $$\n")
    guest.run("chmod +x /srv/job.sh; ln -sf /usr/local/bin/crasher /srv/link")
    commands = {
        "/srv/link": "/srv/link",
        "/srv/job.sh": "/srv/job.sh",
        "/lib64/ld-linux-x86-64.so.2 --inhibit-cache /usr/local/bin/crasher": "/usr/local/bin/crasher",
        "cd /srv; python3 -Sm quiet": "quiet",
    }
    guest.write("/srv/quiet.py", SCRIPT)
    for command in commands:
        guest.run(f"{command} || true")
    assert [record["program"] for record in records(guest)] == list(commands.values())
