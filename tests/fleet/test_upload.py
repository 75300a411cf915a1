"""Upload, through real rclone to a real S3 server on loopback."""

import contextlib
import json
import socket
import threading

import pytest
from helpers import backtrace
from product import DAEMON, Store, free_port, run, wait_for
from s3 import KEY, SECRET, rclone_config


def uploading(scratch, port, *lines, secret=SECRET):
    config = rclone_config(scratch / "rclone.conf", port, secret)
    return Store(scratch, "UploadTo=s3:cores", f"UploadConfig={config}", "UploadRetryAfter=0", *lines)


@pytest.mark.parametrize("what", ["full", "stacks"])
def test_a_bundle_goes_up_and_opens_elsewhere(scratch, s3, core, what):
    store = uploading(scratch, s3, f"Upload={what}", "UploadBandwidth=50M")
    record = store.add(core)
    run("strace", "-f", "-s", "999", "-e", "trace=execve", "-o", scratch / "calls", DAEMON, store.option, "--once")
    upload = store.only_record()["upload"]
    assert upload["state"] == "done"
    assert upload["address"] in store.cli("info").stdout
    assert upload["address"] == f"s3:cores/{socket.gethostname()}/{record['time'][:10]}/{record['id']}.tar.zst"
    calls = (scratch / "calls").read_text()
    assert "--bwlimit=51200K" in calls
    assert KEY not in calls
    assert SECRET not in calls

    run("rclone", "--config", scratch / "rclone.conf", "copyto", upload["address"], scratch / "got.tar.zst")
    (scratch / "elsewhere").mkdir()
    assert "write_through_bad_pointer" in backtrace(Store(scratch / "elsewhere"), scratch / "got.tar.zst")
    assert (
        len(run("tar", "-xOf", scratch / "got.tar.zst", f"{record['id']}/core", text=False).stdout) == core.size
    ) == (what == "full")


@contextlib.contextmanager
def faulty_path(target_port, upward_limit):
    """A relay to the server that drops each connection once it has carried so many bytes up."""

    def relay(source, sink, limit):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and (limit := limit - len(data)) > 0:
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", target_port))
                for ends in ((client, server, upward_limit), (server, client, float("inf"))):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def test_an_upload_that_is_dropped_midway_is_tried_again(scratch, s3, core):
    with faulty_path(s3, 200_000) as port:
        store = uploading(scratch, port)
        store.handle(core)
        assert "will be tried again" in store.once().stdout
    record = store.only_record()
    assert record["upload"]["state"] == "pending"
    assert "address" not in record["upload"]
    assert record["core"]
    assert "corecatch_uploads_pending 1" in store.cli("metrics").stdout

    uploading(scratch, s3).once()
    assert store.only_record()["upload"] | {"state": "done", "attempts": 2} == store.only_record()["upload"]


@pytest.mark.parametrize("remote_kind", ["s3", "folder"])
def test_a_daemon_that_stops_during_an_upload_leaves_no_half_object(scratch, s3, cores, remote_kind):
    target = "s3:halves" if remote_kind == "s3" else f"{scratch}/remote"
    store = uploading(scratch, s3, f"UploadTo={target}", "UploadBandwidth=2M", "Compress=no")
    rclone = ["rclone", "--config", scratch / "rclone.conf"]
    run(*rclone, "mkdir", target)

    def leftovers():
        if remote_kind == "s3" and (parts := run(*rclone, "backend", "list-multipart-uploads", target).stdout):
            return json.loads(parts)["halves"] or run(*rclone, "ls", target).stdout
        return run(*rclone, "ls", target).stdout

    store.handle(cores("heap=200M", "random"))
    with store.daemon() as daemon:
        wait_for(leftovers, pause=0.2)
        daemon.terminate()
        assert daemon.wait() == 0
    assert not leftovers()
    assert store.only_record()["upload"]["state"] == "pending"


def test_a_store_that_accepts_it_and_keeps_less(scratch, s3, core):
    (scratch / "bin").mkdir()
    (scratch / "bin/rclone").write_text(
        '#!/bin/sh\n[ "$1" = rcat ] || exec /usr/bin/rclone "$@"\nhead -c -100 | /usr/bin/rclone "$@"\n'
    )
    (scratch / "bin/rclone").chmod(0o755)
    store = uploading(scratch, s3, "UploadRetryAfter=1h")
    store.handle(core)
    for _ in range(2):
        store.once(env={"PATH": f"{scratch}/bin:/usr/bin"})
    upload = store.only_record()["upload"]
    assert (upload["state"], upload["attempts"]) == ("pending", 1)
    assert "differs" in upload["error"]


def test_credentials_are_in_no_record_or_log(scratch, s3, core):
    store = uploading(scratch, s3, secret="WRONG-MARKER-VALUE")
    store.handle(core)
    told = store.once().stdout + store.cli("list", "--json").stdout
    assert "403" in told
    assert KEY not in told
    assert "MARKER" not in told


def test_a_crash_that_awaits_upload_is_evicted_last(scratch, s3, core):
    store = uploading(scratch, free_port(), "Compress=no", "MaxUse=12M", "[Rule local]", "MatchSignal=6", "Upload=no")
    for signal_number in (11, 6, 6):
        store.handle(core, f"s={signal_number}")
    store.cli("prune")
    assert [bool(record["core"]) for record in store.records()] == [True, False, True]
