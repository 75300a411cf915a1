"""A real S3 server on loopback, and rclone's config for it."""

import contextlib
import json
import os
import subprocess

from product import CACHE, free_port, run, running, wait_for

WEED = CACHE / "seaweedfs/bin/weed"
KEY, SECRET = "AKIDMARKERKEY", "SECRET-MARKER-VALUE"
os.environ.pop("AWS_CA_BUNDLE", None)  # Debian 12's rclone cannot start with it


def rclone_config(path, port, secret=SECRET):
    """It defines the remote "s3"."""
    path.write_text(
        f"[s3]\ntype = s3\nprovider = Other\nendpoint = http://127.0.0.1:{port}\n"
        f"access_key_id = {KEY}\nsecret_access_key = {secret}\n"
    )
    return path


@contextlib.contextmanager
def s3_server(folder):
    """Gives its port."""
    folder.mkdir()
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [identity]}))
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    argv = [WEED, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.port.iceberg=0"]
    argv += [f"-s3.config={folder}/users.json", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=10MiB"]
    argv += ["-master.telemetry=false", "-volume.max=200"]
    for part, port in ports.items():
        argv += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
    with running(*argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=folder):
        config = rclone_config(folder / "conf", ports["s3"])
        probe = ["rclone", "--config", config, "--retries=1", "--low-level-retries=1", "rcat", "s3:cores/probe"]
        wait_for(lambda: run(*probe, input="x", check=False).returncode == 0, 180, 1)
        yield ports["s3"]
