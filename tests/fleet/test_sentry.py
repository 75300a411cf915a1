"""Events for Sentry: a real Bugsink files them, and a server of our own fails in chosen ways."""

import json
import os
import sqlite3
import ssl
import subprocess
import time
import uuid

import pytest
from cores import make_core
from deaths import build_c, edit
from helpers import as_user, installed_copy, private_mounts, receiver
from product import CACHE, DAEMON, free_port, run, running, wait_for

KEY = "c0ffee00c0ffee00c0ffee00c0ffee00"
BUGSINK = CACHE / "bugsink/bin"


def use(store, server, *lines, scheme="http"):
    store.configure(
        f"SentryDSN={scheme}://{KEY}@127.0.0.1:{server.server_port}/sub/7", "UploadRetryAfter=0", "Compress=no", *lines
    )


def events(server):
    return [json.loads(body.split(b"\n")[2]) for _, _, body in server.posts]


def findings(store):
    diagnosis = json.loads(store.cli("doctor", "--json", check=False).stdout)
    return [finding for finding in diagnosis["checks"] if "sentry" in finding.values()]


@pytest.fixture(scope="module")
def failed_check(shared):
    (shared / "sentry").mkdir()
    program = build_c(shared / "sentry/shop", "-O1", "-g", source="bugs.c")
    return make_core(
        shared / "sentry/core", "check", "3hunter2", program=program, env=os.environ | {"TOKEN": "hunter2"}
    )


def test_an_event_has_the_answer_and_no_secret(store, failed_check):
    store.handle(failed_check)
    store.once()
    with receiver() as server:
        use(store, server)
        record = store.add(failed_check, "P=900001")
        edit(store, record, last_output="hunter2")
        store.once()
        store.once()
    record = store.record(record)
    ((path, headers, body),) = server.posts
    (event,) = events(server)
    assert path == "/sub/api/7/envelope/"
    assert f"sentry_key={KEY}" in headers["X-Sentry-Auth"]
    assert "hunter2" in record["cmdline"]
    assert record["values"]
    assert b"hunter2" not in body
    assert b'"vars"' not in body
    assert event["fingerprint"] == [record["signature"]]
    assert event["event_id"] == record["sentry"]["address"]
    assert (event["server_name"], event["tags"]["service"]) == (record["hostname"], "shop")

    (exception,) = event["exception"]["values"]
    assert exception["type"] == "SIGABRT"
    assert record["cause"] in exception["value"]
    assert "unset[0] < 0" in exception["value"]
    own = [frame for frame in exception["stacktrace"]["frames"] if frame["in_app"]]
    assert [frame["function"] for frame in own[-2:]] == ["main", "check3"]
    assert own[-1]["filename"].endswith("bugs.c")
    (image,) = (image for image in event["debug_meta"]["images"] if image["code_id"] == record["build_id"])
    assert image["debug_id"] == str(uuid.UUID(bytes_le=bytes.fromhex(record["build_id"])[:16]))
    assert 0 < int(own[-1]["instruction_addr"], 16) - int(image["image_addr"], 16) < image["image_size"]


def test_a_failure_is_tried_again_as_the_same_event(store, tiny_core):
    with receiver(lambda body: (503 if len(server.posts) < 3 else 200, {})) as server:
        use(store, server)
        store.handle(tiny_core)
        assert KEY not in store.once().stdout
        assert "status 503" in store.cli("info").stdout
        assert "events_pending 1" in store.cli("metrics").stdout
        for _ in range(3):
            store.once()
    assert len(server.posts) == 3
    assert len({event["event_id"] for event in events(server)}) == 1
    assert store.only_record()["sentry"]["state"] == "done"


@pytest.mark.parametrize(
    "status, headers, seconds",
    [
        (429, {}, 60),
        (429, {"Retry-After": "900"}, 900),
        (429, {"Retry-After": "1", "X-Sentry-Rate-Limits": "9000:transaction:key, 700:default;error:key"}, 700),
        (200, {"X-Sentry-Rate-Limits": "500::organization"}, 500),
    ],
)
def test_no_event_is_sent_while_the_server_wants_none(store, tiny_core, status, headers, seconds):
    with receiver(lambda body: (status, headers)) as server:
        use(store, server)
        start = time.time()
        for pid in (900001, 900002):
            record = store.add(tiny_core, f"P={pid}")
            store.once()
    assert len(server.posts) == 1
    assert start + seconds <= store.record(record)["sentry"]["next_usec"] / 1e6 <= time.time() + seconds


def test_a_loop_is_thinned_and_every_crash_is_counted(store, tiny_core, failed_check):
    with receiver() as server:
        use(store, server)
        for pid in range(900000, 900015):
            store.handle(tiny_core, f"P={pid}")
        store.handle(failed_check)
        store.once()
        assert len(server.posts) == 11
        assert "SIGABRT" in str(events(server))
        (last,) = (record for record in store.records() if record["sentry"]["state"] == "pending")
        edit(store, last, sentry=last["sentry"] | {"next_usec": 1})
        store.once()
    assert [event["extra"]["crashes"] for event in events(server)] == [1] * 11 + [5]


def test_calls_that_were_inlined_have_no_address_for_the_server_to_expand_again(store, scratch):
    with receiver() as server:
        use(store, server)
        store.handle(make_core(scratch / "core", "inlined", program=build_c(scratch / "shop", "-g")))
        store.once()
    frames = events(server)[0]["exception"]["values"][0]["stacktrace"]["frames"]
    addresses = {frame["function"]: frame.get("instruction_addr") for frame in frames}
    assert [addresses[name] for name in ("fetch_bit", "fetch_byte", "fetch_page")] == [None] * 3
    assert addresses["_start"]


def test_doctor_does_not_call_a_key_good_that_a_relay_would_take_unseen(store):
    with receiver() as server:
        use(store, server)
        assert "Only an event that shows up there proves that the key is right" in str(findings(store))


def self_signed(scratch):
    files = ["-keyout", scratch / "key", "-out", scratch / "certificate"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=shop.test", *files)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(scratch / "certificate", scratch / "key")
    return tls


def test_certificates_and_names_are_found_through_links_out_of_etc(store, tiny_core, scratch):
    """As on SUSE. The name is in the hosts file, and leads to the test's own server."""
    tls = self_signed(scratch)
    (scratch / "hosts").write_text("127.0.0.1 shop.test\n")
    script = f"""mount -t tmpfs none /etc; mkdir -p /etc/ssl/certs; echo 'hosts: files' >/etc/nsswitch.conf
        ln -s {scratch}/hosts /etc/hosts; ln -s {scratch}/certificate /etc/ssl/certs/ca-certificates.crt"""
    with receiver(tls=tls) as server:
        store.configure(f"SentryDSN=https://{KEY}@shop.test:{server.server_port}/7")
        store.handle(tiny_core)
        run(*private_mounts(script), DAEMON, store.option, "--once", env={})
    assert len(server.posts) == 1, store.only_record()["sentry"]


def test_a_certificate_that_nobody_vouches_for_is_refused(store, tiny_core, scratch):
    with receiver(tls=self_signed(scratch)) as server:
        use(store, server, scheme="https")
        store.handle(tiny_core)
        store.once()
    assert not server.posts
    assert "certificate" in store.only_record()["sentry"]["error"]


def test_the_key_is_not_shown(store, tiny_core, scratch):
    with receiver(lambda body: (403, {})) as server:
        use(store, server)
        assert "Every user can read" in str(findings(store))
        assert "status 403" in str(findings(store))
        assert KEY not in store.cli("config").stdout + store.cli("config", "--json").stdout + str(findings(store))

        (scratch / "conf.d").mkdir()
        secret = scratch / "conf.d/sentry.conf"
        secret.write_text(f"SentryDSN=http://{KEY}@127.0.0.1:{server.server_port}/7")
        secret.chmod(0o600)
        store.configure()
        store.admit_user(store.add(tiny_core, "u=1001", "g=1001"))
        store.once()
        assert "Every user can read" not in str(findings(store))
    shown = run(installed_copy(scratch) / "bin/corecatch", store.option, "info", **as_user(1001))
    assert "status 403" in shown.stdout
    assert not shown.stderr
    assert run("grep", "-r", KEY, store.path, check=False).returncode == 1

    for line in (f"SentryDSN=https://{KEY}@example.org", f"SentryDSN https://{KEY}@example.org/7"):
        store.configure(line)
        done = store.cli("config", check=False)
        assert done.returncode == 1
        assert "SentryDSN" in done.stderr
        assert KEY not in done.stderr


@pytest.mark.long
def test_bugsink_files_the_events_by_our_signatures(store, scratch, tiny_core, failed_check):
    port = free_port()
    options = {"cwd": scratch, "env": os.environ | {"DATABASE_PATH": str(scratch / "db.sqlite3")}}
    run(BUGSINK / "bugsink-create-conf", "--template=local", f"--port={port}", **options)
    with open(scratch / "bugsink_conf.py", "a") as config:
        config.write(
            f'\nBUGSINK |= dict(PHONEHOME=False, VALIDATE_ON_DIGEST="strict", INGEST_STORE_BASE_DIR="{scratch}/in")\n'
        )
    run(BUGSINK / "bugsink-manage", "migrate", timeout=900, **options)
    project = f"from projects.models import Project; Project.objects.create(id=7, name='shop', sentry_key='{KEY}')"
    run(BUGSINK / "bugsink-manage", "shell", "-c", project, **options)

    def filed(query):
        with sqlite3.connect(scratch / "db.sqlite3") as database:
            return sorted(database.execute(query).fetchall())

    serve = [BUGSINK / "bugsink-manage", "runserver", "--noreload", f"127.0.0.1:{port}"]
    with running(*serve, stdout=subprocess.DEVNULL, **options):
        wait_for(lambda: run("curl", f"http://127.0.0.1:{port}/health/ready", check=False).returncode == 0, 180, 0.5)
        store.configure(f"SentryDSN=http://{'0' * 32}@127.0.0.1:{port}/7")
        assert "answered with status" in str(findings(store))
        store.configure(f"SentryDSN=http://{KEY}@127.0.0.1:{port}/7")
        assert "answers" in str(findings(store))

        for pid, core in enumerate([tiny_core, failed_check, failed_check], 900000):
            record = store.add(core, f"P={pid}")
        store.once()
        # As if the server's answer had been lost.
        edit(store, record, sentry={"state": "pending", "attempts": 1})
        store.once()
    assert [record["sentry"]["state"] for record in store.records()] == ["done"] * 3
    assert filed("select calculated_type, digested_event_count from issues_issue") == [("SIGABRT", 2), ("SIGSEGV", 1)]
    assert filed("select event_id from events_event") == sorted(
        (record["sentry"]["address"],) for record in store.records()
    )
