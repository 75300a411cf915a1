"""Two ordinary users, set-id programs, namespaces and real containers."""

import json

import pytest
from credentials import generated
from guest import BOTH_INTAKES, STORE, booted

USER1, USER2 = (f"setpriv --reuid={uid} --regid={uid} --clear-groups" for uid in (1001, 1002))


@pytest.fixture(scope="module", params=BOTH_INTAKES)
def guest(request):
    with booted(request.param) as guest:
        guest.install()
        guest.start_units()
        guest.run("modprobe overlay")
        yield guest


def files_of(record):
    return [record["core"], record["stacks"], f"{STORE}/{record['id']}.json"]


def readable(guest, user, paths):
    return guest.run(
        f"for f in {' '.join(paths)}; do test -e $f; ! {user} head -c1 $f >/dev/null || echo $f; done"
    ).split()


def test_neither_user_can_read_the_others_crash(guest):
    records = {}
    for number, user in ((1, USER1), (2, USER2)):
        program = f"/home/user{number}/private"
        guest.run(f"install -o user{number} -m 700 /usr/local/bin/crasher {program}; echo {number} >>{program}")
        records[user] = guest.crash(f"{user} {program} heap=1M", "announce")

    for user, other in ((USER1, USER2), (USER2, USER1)):
        record = records[user]
        paths = [*files_of(record), f"/var/lib/corecatch/binaries/{record['binaries'][0]['file']}"]
        assert readable(guest, user, paths) == paths
        assert readable(guest, other, paths) == []
        assert [each["id"] for each in json.loads(guest.run(f"{user} corecatch list --json"))] == [record["id"]]
    assert "write_through_bad_pointer" in guest.run(f"HOME=/tmp {USER1} corecatch debug -- -batch -ex bt")
    assert readable(guest, USER1, ["/var/lib/corecatch/lock"]) == []


def test_a_crash_is_as_secret_as_its_process(guest):
    guest.configure("Keep=stacks")
    # The kernel dumps no process that has asked not to be.
    cases = "\n".join(" ".join(words) for words in generated(1001, 1002, 26) if "undumpable" not in words)
    script = f"""readers() {{ for user in '{USER1}' '{USER2}'; do $user sh -c ": <$1" && printf y || printf n; done; }}
        while read -r words; do
            read -r pid _ < <(exec crasher $words wait); alive=$(readers /proc/$pid/mem); kill -USR1 $pid
            until grep -qs '"outcome": "stacks' {STORE}/*-$pid.json; do sleep 0.1; done
            echo $alive $(readers {STORE}/*-$pid.json) $(readers {STORE}/*-$pid.stacks) $words
        done"""
    lines = [line.split() for line in guest.run(script, f"{cases}\n".encode()).splitlines()]
    guest.configure()
    assert [line for line in lines if len(set(line[:3])) > 1] == []
    assert {line[0] for line in lines} >= {"yn", "nn"}


def test_a_user_cannot_give_a_crash_the_name_of_roots_container(guest):
    container = "c" * 64
    guest.write(f"/var/lib/docker/containers/{container}/config.v2.json", '{"Name": "/payments"}')
    guest.configure("[Rule payments]", f"MatchContainer={container}", "Keep=stacks")
    names = {}
    for owner in ("root", "user1"):
        cgroup = f"/sys/fs/cgroup/{owner}s/docker-{container}.scope"
        script = f"mkdir -p {cgroup}; chown {owner} {cgroup}/..; echo $$ >{cgroup}/cgroup.procs; {USER1} crasher"
        record = guest.crash(script)
        names[owner] = "payments" in record["service"], record.get("rule")
    guest.configure()
    assert names == {"root": (True, "payments"), "user1": (False, None)}


def test_a_set_id_core_is_roots_alone(guest):
    guest.run("install -m 4755 /usr/local/bin/crasher /usr/local/bin/setid")
    record = guest.crash(f"{USER1} setid heap=1M", "announce")
    assert (record["uid"], record["dumpable"], record["outcome"]) == (1001, 2, "complete")
    assert readable(guest, USER1, files_of(record)) == []


def test_root_in_a_user_namespace_is_still_its_user(guest):
    record = guest.crash(f"{USER2} unshare --map-user=1001 --map-group=1001 crasher heap=1M", "announce")
    assert record["uid"] == 1002
    assert readable(guest, USER1, files_of(record)) == []


def test_a_mount_namespace_cannot_choose_what_root_reads(guest):
    guest.run("install -m 700 /bin/ls /opt/roots-secret")
    inside = "mount -t tmpfs none /opt; cp /usr/local/bin/crasher /opt/roots-secret; exec /opt/roots-secret"
    for words in ("heap=1M", "filter=0x10"):
        record = guest.crash(f"{USER2} unshare -rm sh -c '{inside} {words}'", "announce")
        assert record["exe"] == "/opt/roots-secret"
    guest.run("for f in /var/lib/corecatch/binaries/*; do if cmp -s $f /opt/roots-secret; then exit 1; fi; done")


def test_the_environment_and_dontdump_memory_reach_no_record_or_log(guest):
    record = guest.crash("TOKEN=ENVIRONMENT-MARK crasher heap=8M dontdump=KRAM-PMUDTNOD", "announce")
    guest.run(f"corecatch dump {record['id']} -o /tmp/core; grep -q ENVIRONMENT-MARK /tmp/core")
    guest.assert_nowhere("DONTDUMP-MARK", "/tmp/core", record["stacks"])
    told = guest.run(f"cat {STORE}/*.json; journalctl --all -o export -t corecatch; dmesg; corecatch metrics")
    assert "ENVIRONMENT-MARK" not in told
    assert "DONTDUMP-MARK" not in told


def test_debug_loads_no_libthread_db_of_the_programs(guest):
    record = guest.crash(
        """mkdir -p /tmp/lib; cp /lib/x86_64-linux-gnu/{libc.so.6,libthread_db.so.1} /tmp/lib
        LD_LIBRARY_PATH=/tmp/lib crasher threads=1 readfile=/tmp/lib/libthread_db.so.1"""
    )
    maps = guest.run(f"corecatch debug {record['id']} -- -batch -ex 'info threads' -ex 'shell cat /proc/$PPID/maps'")
    assert "/usr/lib/x86_64-linux-gnu/libthread_db" in maps
    assert "/tmp/lib" not in maps.split("/usr/bin/gdb", 1)[1]
    assert "corecatch/binaries" not in maps.split("r-xp", 1)[0]
    assert not [line for line in maps.splitlines() if " r-xp " in line and "corecatch" in line]


def test_a_pid_namespace_whose_inner_pid_is_in_use_on_the_host(guest):
    inner = int(guest.run("systemctl show -P MainPID systemd-journald"))
    script = f"echo {inner - 1} >/proc/sys/kernel/ns_last_pid; crasher heap=8M name=inner; true"
    _, heap, _ = guest.run(f"unshare -pf --mount-proc sh -c '{script}'").split()
    record = guest.finished(guest.record(inner)["pid"])
    assert (record["comm"], record["inner_pid"], record["method"]) == ("inner", inner, "direct")
    assert record["pid"] != inner
    assert guest.record(record["pid"])["id"] == record["id"]
    guest.check_heap(record | {"heap": heap}, "heap=8M")


@pytest.mark.long
@pytest.mark.parametrize("manager", ["systemd", "cgroupfs"])
def test_a_container_that_is_gone_right_after_its_crash(guest, manager):
    podman = f"podman --cgroup-manager={manager}"
    container_id = guest.run(
        f"""mkdir -p /tmp/image/srv; cd /tmp/image; cp /usr/local/bin/crasher srv/app; echo {manager} >>srv/app
        cp --parents -L /lib/x86_64-linux-gnu/libc.so.6 /lib64/ld-linux-x86-64.so.2 .
        tar -c . | {podman} import -q - app >/dev/null; cd /; rm -rf /tmp/image /tmp/id
        {podman} run --rm --network=none --cidfile=/tmp/id app /srv/app heap=8M name={manager} >/dev/null &
        until test -s /tmp/id; do sleep 0.05; done; cat /tmp/id; wait; {podman} rmi app >/dev/null"""
    )
    record = guest.finished(guest.record(manager)["pid"], "trace")
    assert (record["runtime"], record["container_id"], record["inner_pid"]) == ("podman", container_id, 1)
    assert record["exe"] == "/srv/app"
    assert "write_through_bad_pointer" in record["trace"]
    assert record["id"] in guest.run(f"corecatch list --container {container_id[:12]}")
    assert "write_through_bad_pointer" in guest.run(f"corecatch debug {record['id']} -- -batch -ex bt")


def in_pod(guest, namespace, pod, digit, kubelet_knows=True):
    """Crashes in the cgroup that a kubelet would make, with no runtime or API server anywhere."""
    uid, container_id = f"{digit * 8}-7d1a-4a55-9d55-3a1c2b3d4e5f", digit * 64
    cgroup = f"/sys/fs/cgroup/kubepods/burstable/pod{uid}/{container_id}"
    if kubelet_knows:
        guest.run(
            f"""mkdir -p /var/log/pods/{namespace}_{pod}_{uid}/main /var/log/containers
            ln -s ../pods /var/log/containers/{pod}_{namespace}_main-app-{container_id}.log"""
        )
    script = f"mkdir -p {cgroup}; echo $$ >{cgroup}/cgroup.procs; unshare -u sh -c 'hostname db; exec crasher'"
    record = guest.crash(script, "announce")
    assert (record["pod_uid"], record["container_id"], record["hostname"]) == (uid, container_id, "guest")
    return record


@pytest.mark.long
def test_pods_that_share_a_hostname_and_rules_on_them(guest):
    guest.configure("[Rule test]", "MatchNamespace=stag*", "MatchPod=db-?", "MatchContainer=main-app", "Keep=stacks")
    first, second = in_pod(guest, "production", "db-0", "a"), in_pod(guest, "staging", "db-1", "b")
    assert [first[key] for key in ("namespace", "pod", "container", "outcome")] == [
        *("production", "db-0", "main-app", "complete")
    ]
    assert (second["pod"], second["outcome"]) == ("db-1", "stacks")
    listed = guest.run("corecatch list --namespace production --pod 'db-*'")
    assert first["id"] in listed
    assert second["id"] not in listed
    assert "pod" not in in_pod(guest, "", "", "c", kubelet_knows=False)


@pytest.mark.long
def test_run_in_a_container_without_privileges(guest):
    """Podman's default seccomp profile is derived from Docker's."""
    guest.run("mkdir -p /srv/root/{usr,var/tmp}; chmod 1777 /srv/root/var/tmp; cp -P /bin /lib /lib64 /srv/root")
    podman = "podman run --rm --network=none --user=1001 --cap-drop=all --security-opt=no-new-privileges"
    podman += " -v /usr:/usr:ro --rootfs /srv/root corecatch run"
    script = "grep Seccomp: /proc/$PPID/status; crasher; sleep 600"
    output = guest.run(f"{podman} --timeout=20 --output=/var/tmp/out -- sh -c '{script}' 2>&1 || echo status $?")
    assert "Seccomp:\t2" in output
    assert "write_through_bad_pointer" in output
    assert "status 124" in output
    assert len(guest.run("ls /srv/root/var/tmp/out/*.tar.zst").split()) == 3
    assert "status 139" in guest.run(f"{podman} -- crasher 2>&1 || echo status $?")
