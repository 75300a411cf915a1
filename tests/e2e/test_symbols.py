"""Debug files: where they are found, what happens when they come late, and that gdb and a bundle get them too."""

import contextlib
import http.server
import json
import os
import shutil
import threading

import pytest
from cores import make_core
from deaths import answer, build_c, build_id_of, frames_of, long
from helpers import backtrace, refusal
from product import MIB, Store, disk_bytes, free_port, run, wait_for

INLINED = ["fetch_bit", "fetch_byte", "fetch_page"]


def split_off(program, debug_file, *options):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", *options, program, debug_file)
    run("strip", program)
    return program


@pytest.fixture
def stripped(scratch):
    """Its debug file is hidden/symbols, where nothing looks."""
    return split_off(build_c(scratch / "shop", "-g"), scratch / "hidden/symbols")


def assert_is_seen_everywhere(store, scratch, record):
    """In the trace, by gdb, and from a bundle once the files are gone."""
    assert [name for name, line in frames_of(record)[:3] if line] == INLINED
    assert "missing_symbols" not in record
    assert "fetch_byte" in backtrace(store)
    store.cli("export", "-o", store.path.parent / "b.tar.zst")
    for path in scratch.iterdir():
        if path.name not in ("store", "conf", "b.tar.zst"):
            run("rm", "-r", path)

    (scratch / "there").mkdir()
    there = Store(scratch / "there")
    assert "fetch_byte" in backtrace(there, scratch / "b.tar.zst")
    there.cli("import", scratch / "b.tar.zst")
    there.cli("prune")
    assert "fetch_byte" in backtrace(there)
    assert there.only_record()["signature"] == record["signature"]
    run("tar", "-xf", "b.tar.zst", cwd=scratch)
    assert "fetch_byte" in run("gdb", "-nx", "-batch", "-x", "gdbinit", "-ex", "bt", cwd=scratch / record["id"]).stdout


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("folder", [".", ".debug"])
def test_a_debug_link(store, scratch, build_id, folder):
    program = split_off(build_c(scratch / "shop", "-g", f"-Wl,--build-id={build_id}"), scratch / folder / "shop.dbg")
    run("objcopy", f"--add-gnu-debuglink={scratch / folder}/shop.dbg", program)
    assert_is_seen_everywhere(store, scratch, answer(store, program, "inlined"))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_the_debug_file_of_another_build_is_not_used(store, scratch, build_id):
    program = split_off(build_c(scratch / "shop", "-g", f"-Wl,--build-id={build_id}"), scratch / "shop.dbg")
    run("objcopy", f"--add-gnu-debuglink={scratch}/shop.dbg", program)
    split_off(build_c(scratch / "other", "-g", "-O1", f"-Wl,--build-id={build_id}"), scratch / "shop.dbg")
    assert "deaths.c" not in answer(store, program, "inlined")["trace"]


@pytest.mark.parametrize("options", ["gcc -gdwarf-4", "clang -gdwarf-5", *long("gcc -gdwarf-5")])
@pytest.mark.parametrize("is_packed", [False, True])
def test_split_dwarf(store, scratch, options, is_packed):
    compiler, version = options.split()
    (scratch / "first.c").write_text("int first(int count) { return count + 1; }")
    run(compiler, "-c", "-gsplit-dwarf", version, "first.c", cwd=scratch)
    build_c(scratch / "deaths.o", "-c", "-gsplit-dwarf", version, "-w", compiler=compiler)
    run(compiler, "-Wl,--build-id", "-o", "shop", "first.o", "deaths.o", cwd=scratch)
    if is_packed:
        run("dwp" if version == "-gdwarf-4" else "llvm-dwp", "-o", "shop.dwp", "first.dwo", "deaths.dwo", cwd=scratch)
        run("rm", "first.dwo", "deaths.dwo", cwd=scratch)
    record = answer(store, scratch / "shop", "inlined")
    assert [name for name, line in frames_of(record)[:3] if line] == INLINED
    if is_packed and version == "-gdwarf-4":  # gdb 13 reads no other packages, and .dwo files only where they were made
        assert_is_seen_everywhere(store, scratch, record)


@pytest.mark.parametrize("is_separate", [False, True])
def test_sections_that_are_compressed_with_zstd(store, scratch, is_separate):
    program = build_c(scratch / "shop", "-g")
    run("objcopy", "--compress-debug-sections=zstd", program)
    assert "ZSTD" in run("readelf", "-t", program).stdout
    if is_separate:
        run("objcopy", f"--add-gnu-debuglink={scratch}/shop.dbg", split_off(program, scratch / "shop.dbg"))
    assert [name for name, line in frames_of(answer(store, program, "inlined"))[:3] if line] == INLINED


def test_what_dwz_has_moved_out(store, scratch):
    programs = [build_c(scratch / name, "-g", f"-Dmain{name}") for name in ("shop", "twin")]
    run("dwz", "-m", scratch / "common.debug", *programs)
    assert_is_seen_everywhere(store, scratch, answer(store, programs[0], "inlined"))


def test_a_crash_without_names_says_what_it_lacks_and_retrace_joins_the_halves(store, scratch, stripped):
    early = answer(store, stripped, "inlined")
    assert early["missing_symbols"] == [build_id_of(stripped)]
    assert f"No symbols: build ID {build_id_of(stripped)} {stripped}" in store.cli("info").stdout

    store.configure(f"SymbolPath=/nowhere:{scratch}/hidden")
    late = store.add(make_core(scratch / "core", "inlined", program=stripped))
    store.once()
    late = store.record(late)
    assert late["frames"] == INLINED
    assert len(json.loads(store.cli("top", "--json").stdout)) == 2

    assert f"{early['id']}: {late['signature']}, and no longer {early['signature']}" in store.cli("retrace").stdout
    (bug,) = json.loads(store.cli("top", "--json").stdout)
    assert bug["count"] == 2
    assert store.record(early)["previous_signature"] == early["signature"]
    assert_is_seen_everywhere(store, scratch, store.record(late))

    store.cli("retrace", early["id"])
    assert store.record(early)["frames"] == INLINED, "the names stay when the debug file has gone"


def test_retrace_says_what_it_cannot_trace(store, tiny_core):
    store.configure("Keep=record")
    record = store.add(tiny_core)
    assert store.cli("retrace").stdout == ""
    assert "neither a core nor stacks" in refusal(store, "retrace", record["id"])


def test_an_unstripped_binary_stands_in_for_one_that_was_not_kept(store, scratch):
    program = build_c(scratch / "shop", "-g")
    (scratch / "builds/1.2").mkdir(parents=True)
    shutil.copy(program, scratch / "builds/1.2/any name")
    (scratch / "builds/1.2/notes.txt").write_text("no binary")
    (scratch / "builds/loop").symlink_to(scratch / "builds")
    store.configure(f"SymbolPath={scratch}/builds")
    store.handle(make_core(scratch / "core", "inlined", program=program))
    program.unlink()
    store.once()
    assert store.only_record()["frames"] == INLINED


def test_a_relative_folder_is_refused(store):
    store.configure("SymbolPath=/srv/symbols:symbols")
    done = store.cli("config", check=False)
    assert done.returncode != 0
    assert "not an absolute path" in done.stdout + done.stderr


@contextlib.contextmanager
def symbol_server(files, port=0):
    """files are by build ID: a path, or a status. Gives the address, and the list of what has been asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path.split("/")[-2])
            found = files.get(asked[-1], 404)
            self.send_response(found if isinstance(found, int) else 200)
            self.end_headers()
            if not isinstance(found, int):
                self.wfile.write(found.read_bytes())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_a_server_is_asked_only_if_configured_and_only_once(store, scratch, stripped):
    core, wanted = make_core(scratch / "core", "inlined", program=stripped), build_id_of(stripped)
    with symbol_server({wanted: scratch / "hidden/symbols"}) as (address, asked):
        store.handle(core)
        store.once(env=os.environ | {"DEBUGINFOD_URLS": address})
        assert not asked
        assert store.only_record()["missing_symbols"]

        store.configure(f"DebuginfodURLs={address}")
        for _ in range(2):
            record = store.add(core)
            store.once()
        assert asked.count(wanted) == 1
    store.configure()
    assert_is_seen_everywhere(store, scratch, store.record(record))


def test_debug_passes_the_servers_on(store, scratch, stripped):
    answer(store, stripped, "inlined")
    with symbol_server({build_id_of(stripped): scratch / "hidden/symbols"}) as (address, _):
        store.configure(f"DebuginfodURLs={address}")
        environment = os.environ | {"DEBUGINFOD_CACHE_PATH": str(scratch / "cache")}
        assert "fetch_byte" in store.cli("debug", "--", "-nx", "-batch", "-ex", "bt", env=environment).stdout


def test_a_server_that_is_down_is_named_and_asked_again(store, scratch, stripped):
    port = free_port()
    store.configure(f"DebuginfodURLs=http://user:hunter2@127.0.0.1:{port}")
    record = store.add(make_core(scratch / "core", "inlined", program=stripped))
    with store.daemon():
        error = wait_for(lambda: store.record(record).get("symbols_error"))
        assert f"127.0.0.1:{port}" in error
        assert "hunter2" not in error
        assert error in store.cli("info").stdout
        with symbol_server({build_id_of(stripped): scratch / "hidden/symbols"}, port):
            wait_for(lambda: store.record(record)["frames"] == INLINED)
    assert "symbols_error" not in store.record(record)


@pytest.mark.parametrize(("sent", "error"), [(503, "status 503"), ("conf", "another file"), (404, None), (403, None)])
def test_only_the_right_file_is_kept(store, scratch, stripped, sent, error):
    with symbol_server({build_id_of(stripped): scratch / sent if sent == "conf" else sent}) as (address, _):
        store.configure(f"DebuginfodURLs={address}")
        store.handle(make_core(scratch / "core", "inlined", program=stripped))
        store.once()
    record = store.only_record()
    assert error in record["symbols_error"] if error else "symbols_error" not in record
    assert record["missing_symbols"]
    assert not os.listdir(store.path / "symbols")


def test_a_folder_serves_as_a_server(store, scratch, stripped):
    folder = scratch / "symbol store/buildid" / build_id_of(stripped)
    folder.mkdir(parents=True)
    (scratch / "hidden/symbols").rename(folder / "debuginfo")
    store.configure(f"DebuginfodURLs=file://{scratch}/symbol%20store")
    store.handle(make_core(scratch / "core", "inlined", program=stripped))
    store.once()
    assert store.only_record()["frames"] == INLINED


@pytest.mark.parametrize("exception", ["", "127.0.0.1"])
def test_a_proxy_is_used_unless_the_server_is_an_exception(store, scratch, stripped, exception):
    files = {build_id_of(stripped): scratch / "hidden/symbols"}
    with symbol_server(files) as (proxy, through_proxy), symbol_server(files) as (address, directly):
        store.configure(f"DebuginfodURLs={address}")
        store.handle(make_core(scratch / "core", "inlined", program=stripped))
        store.once(env={"http_proxy": proxy, "no_proxy": exception})
    assert store.only_record()["frames"] == INLINED
    assert (bool(through_proxy), bool(directly)) == (not exception, bool(exception))


def test_downloads_keep_to_their_bound(store, scratch):
    files = {}
    with symbol_server(files) as (address, _):
        store.configure(f"DebuginfodURLs={address}", "MaxUse=16M", "Keep=stacks")
        for number, megabytes in enumerate([1, 1, 1, 1, 1, 5]):
            name = f"{number + 1:02}" * 20
            files[name] = scratch / f"symbols{number}"
            program = split_off(build_c(scratch / f"shop{number}", "-g", f"-Wl,--build-id=0x{name}"), files[name])
            files[name].write_bytes(files[name].read_bytes() + os.urandom(megabytes * MIB))
            record = store.add(make_core(scratch / f"core{number}", "inlined", program=program))
            store.once()
            kept = list((store.path / "symbols").iterdir())
            assert sum(map(disk_bytes, kept)) <= 4 * MIB
            assert (store.record(record)["frames"] == INLINED) == (megabytes == 1) == (name in str(kept))
    assert "larger than" in store.record(record)["symbols_error"]


def test_debug_has_the_systems_pretty_printers_and_thread_locals(store, scratch):
    (scratch / "v.cc").write_text(
        """#include <vector>
        thread_local int gate = 71;
        int main() { std::vector<int> weights{3, 14, 15}; gate++; __builtin_trap(); }"""
    )
    answer(store, build_c(scratch / "v", "-g", "-O0", compiler="g++", source=scratch / "v.cc"), keep="full")
    done = store.cli("debug", "--", "-nx", "-batch", "-ex", "p weights", "-ex", "p gate")
    assert "= {3, 14, 15}" in done.stdout
    assert "= 72" in done.stdout
    assert "corecatch:" not in done.stderr


def test_debug_says_why_thread_locals_may_be_missing(store, scratch, core):
    """The kept libc is made to look like another version."""
    record = store.add(core)
    store.once()
    libc = next(each for each in store.record(record)["binaries"] if each["path"].endswith("/libc.so.6"))
    kept = store.path / "binaries" / libc["file"]
    version = os.confstr("CS_GNU_LIBC_VERSION").split()[1].encode()
    kept.write_bytes(kept.read_bytes().replace(version + b"\0", b"9.99\0"))
    assert "Thread-local variables may not show" in store.cli("debug", "--", "-nx", "-batch").stderr
