"""Small address spaces and texts, in which each runtime finds what it looks for. targets.c says where things lie."""

import json
import struct


def memory(size, contents):
    """contents maps addresses to bytes, or to lists of words."""
    space = bytearray(size)
    for address, value in contents.items():
        data = value if isinstance(value, bytes) else struct.pack(f"{len(value)}Q", *value)
        space[address : address + len(data)] = data
    return bytes(space)


def messages():
    glibc = {8: [600], 604: b"double free"}
    go = {64: [128, 512, 0, 0, 256], 256: [700, 740], 723: b"\x18", 740: [604, 6], 0: [3, 604, 6]}
    cxx = {400: [4096], 4096: [800], 4176: [0x474E5543432B2B00], 4216: [604], 800: [1, 900, 840], 840: [1, 920]}
    names = {900: b"3Bad", 920: b"St13runtime_error"}
    v8 = {1024: [0xDECADE10], 1032: b"Check failed", 1544: [0xDECADE11]}
    return [memory(4400, glibc | each) for each in (go, cxx | names, v8)]


def python_3_12():
    """The version, _PyRuntime, an interpreter, a thread, its frame, a code object, a string and a table of lines."""
    runtime = {16: [0x030C0000], 80: [200], 272: [300], 356: [500], 500: [520], 520: [600], 576: [794]}
    code = {608: [24], 712: [800, 800], 736: [900], 816: [4], 832: [0x64], 840: b"main", 916: [3], 932: b"\xe8\x02\xd8"}
    return memory(1000, runtime | code)


def go_table():
    """moduledata, the header, a name, a file, a table of values, and one function."""
    module = {0: [400, 480, 0, 0, 500, 0, 0, 510, 0, 0, 520, 0, 0, 600], 176: [4096], 320: [700]}
    header = {400: [0x08010000FFFFFFF1, 1, 0, 0, 80, 0, 0, 0, 200], 480: b"main.f", 510: b"f.go", 521: b"\x02\x40"}
    function = {
        600: struct.pack("3I", 0, 16, 64),
        616: struct.pack("10I4B7I", 0, 0, 0, 0, 1, 1, 1, 3, 0, 0, 0, 0, 0, 4, 1, 1, 1, 0, 0, 0, 0),
    }
    return memory(760, module | header | function)


TEXTS = [
    "thread 'main' (7) panicked at a.rs:1:2:\nbad\nnote: run with\nthread 'a' panicked at 'old', a.rs:1:2\n",
    "panic: bad\nfatal error: worse\nFATAL ERROR: no memory\nmemory allocation of 9 bytes failed\n",
    "terminate called after throwing an instance of 'E'\n  what():  bad\nAssertion failed: x\n",
    "# A fatal error has been detected\n#\n#  SIGSEGV (0xb), pid=1\n#\n"
    "Java frames:\nj  A.b()V+1\nJ 7 c2 A$$Lambda.c(I)V\n\n",
    "1970-01-01T00:00:00.1Z stderr P a\n1970-01-01T00:00:00.1Z stderr F b\n"
    "path\ta\nmod\ta\t(devel)\nbuild\tvcs.revision=1\n",
    "/lib/ld-linux.so --argv0 a /bin/python3 -uW x -m b",
]


def tracing():
    answer = {"signature": "0123456789abcdef", "trace": "#0 pay", "frames": ["pay"], "stack": [{"function": "pay"}]}
    return json.dumps({"format": 1, "id": "seed", "uid": 0, "message": "no"} | answer).encode()


SEEDS = {
    "runtimes": messages(),
    "python": [
        python_3_12(),
        python_3_12().replace(b"\x0c\x03", b"\x0a\x03"),
        memory(800, {40: b"xdebugpy", 48: [0x030E0000]}),
    ],
    "go_table": [go_table()],
    "reports": [text.encode() for text in TEXTS],
    "tracing": [tracing()],
}
