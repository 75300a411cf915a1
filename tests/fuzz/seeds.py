"""seeds.py FOLDER: writes seeds for each fuzzer, from the same real crashes that the tests use."""

import io
import json
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

from cores import make_core
from product import PROGRAMS, TOP, Store, run, wait_for
from runtime_seeds import SEEDS


def link_map():
    """Two program headers, a dynamic section, r_debug, and a list of two."""
    memory = struct.pack("Q", 2) + struct.pack("2I6Q", 6, 0, 8, 8, 8, 112, 112, 8)
    memory += struct.pack("2I6Q", 2, 0, 120, 120, 120, 16, 16, 8) + struct.pack("2Q", 21, 136)
    memory += struct.pack("6Q", 2, 184, 0, 0, 0, 0) + struct.pack("10Q", 0, 264, 120, 224, 0, 0, 264, 120, 0, 184)
    return memory + b"/lib/libc.so.6".ljust(40, b"\0")


def small_bundle(record):
    """As export lays one out, with a hard link, and a symbolic one that must not be made."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in {"record.json": record, "core": b"\x7fELF", "sysroot/lib/a.so": b"a"}.items():
            entry = tarfile.TarInfo(f"seed/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
        for kind, name in ((tarfile.LNKTYPE, "exe"), (tarfile.SYMTYPE, "sysroot/up")):
            entry = tarfile.TarInfo(f"seed/{name}")
            entry.type, entry.linkname = kind, "seed/sysroot/lib/a.so"
            archive.addfile(entry)
    return packed.getvalue()


def index_entries(store):
    """The start of a real index's first block, and the first packed record in it."""
    (first, *_) = sorted(store.crashes.glob("*.json"))
    for number in range(300):
        copy = json.loads(first.read_text()) | {"id": f"{first.stem}-{number}"}
        (store.crashes / f"{copy['id']}.json").write_text(json.dumps(copy))
    index = store.path / "index"
    wait_for(lambda: store.records() and index.exists() and index.stat().st_size > 100)
    (length,) = struct.unpack_from("I", index.read_bytes(), 8)
    block = run("zstd", "-d", input=index.read_bytes()[12 : 12 + length], text=False).stdout
    return [block[:8000], block[32 : 32 + struct.unpack_from("Q", block, 24)[0]]]


def collect(scratch):
    store = Store(scratch)
    store.handle(make_core(scratch / "wide", "threads=1", "how=altstack"))
    store.handle(make_core(scratch / "thrown", program=PROGRAMS / "terminate"))
    store.handle(make_core(scratch / "narrow", program=PROGRAMS / "tiny32"))
    store.handle(b"\x7fELF" + bytes(600_000) + b"end")
    store.once()
    records = [path.read_bytes().replace(path.stem.encode(), b"seed") for path in store.crashes.glob("*.json")]
    pod = "kubepods.slice/kubepods-pod0b1f6c1e_7d1a_4a55_9d55_3a1c2b3d4e5f.slice/cri-containerd-"
    return {
        "core": [path.read_bytes() for path in store.crashes.glob("*.stacks")],
        "linkmap": [link_map()],
        "config": [
            (TOP / "packaging/corecatch.conf").read_bytes().replace(b"\n#", b"\n"),
            '[Hook a]\nCommand="/b c" d # e\nTimeout=1min 3s\nMatchSignal=SEGV'.encode("utf-16"),
        ],
        "record": [*records, b"2026-12-25 10:00:00 +01:00"],
        "seektable": [path.read_bytes() for path in store.crashes.glob("*.zst")],
        "proc": [Path("/proc/self", name).read_bytes()[:4000] for name in ("maps", "smaps", "cgroup", "status")]
        + [f"0::/{pod}{'ab' * 32}.scope\n".encode()],
        "bundle": [small_bundle(min(records, key=len))],
        "containers": [
            b'{"Name": "/eager_turing2", "Config": {"Image": "r:5000/shop:7@sha256:0", "Labels": {}}}',
            b'[{"id": "c1", "names": ["orders_db"], "metadata": "{\\"image-name\\": \\"shop:7\\"}"}]',
        ],
        "oom": [
            b"4,1,9,-;db invoked oom-killer: gfp_mask=0(), order=0,\n6,2,9,-;memory: usage 8kB, limit 8kB\n"
            b"6,3,9,-;[ 7] 0\n6,4,9,-;oom-kill:constraint=X,oom_memcg=/a,task_memcg=/a/b.service,task=db,pid=7,uid=0\n"
            + b"3,5,9,-;Memory cgroup out of memory: Killed process 7 (db) total-vm:9kB, anon-rss:8kB UID:0\n"
            b"6,6,9,-;Tasks in /a are going to be killed due to memory.oom.group set\n" * 3,
            b"Path: /a/b\nCurrent Memory Usage: 1.5G\nKilled /a/b due to memory pressure for /a being 9%",
        ],
        "index": index_entries(store),
        "replies": [bytes([asker, form, *bytes(6)]) for asker in range(6) for form in range(8)],
    }


with tempfile.TemporaryDirectory() as temporary:
    for target, seeds in (collect(Path(temporary)) | SEEDS).items():
        Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            Path(sys.argv[1], target, f"seed-{number}").write_bytes(seed)
