#!/usr/bin/python3
"""Runs in the guest: takes shell scripts from the host over a serial port, and answers each one.

A message is a line of JSON, followed by as many raw bytes as its "size" says.
"""

import glob
import json
import os
import signal
import subprocess
import tempfile
import time


def run(script, data, timeout):
    # Files rather than pipes, so that a script may leave programs running behind it.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        stdin.write(data)
        stdin.seek(0)
        child = subprocess.Popen(["bash", "-ec", script], stdin=stdin, stdout=out, stderr=err, start_new_session=True)
        try:
            status = child.wait(timeout)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            status = "timeout"
        out.seek(0)
        err.seek(0)
        return status, out.read(), err.read().decode(errors="replace")


def main():
    while not glob.glob("/dev/vport*"):
        time.sleep(0.05)
    port = os.open(glob.glob("/dev/vport*")[0], os.O_RDWR)
    requests, replies = open(port, "rb"), open(os.dup(port), "wb")
    replies.write(b'{"size": 0}\n')
    replies.flush()
    for line in requests:
        request = json.loads(line)
        status, out, err = run(request["script"], requests.read(request["size"]), request["timeout"])
        replies.write(json.dumps({"status": status, "stderr": err, "size": len(out)}).encode() + b"\n" + out)
        replies.flush()


if __name__ == "__main__":
    main()
