"""The build as a packager meets it: old and new systems, features, a prefix of one's own, and meson dist."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import as_user, private_mounts
from product import CACHE, TOP, run
from roots import builder_root, copy_sources, inside

VERSION = re.search(r"^  version: '(.*)',", (TOP / "meson.build").read_text(), re.M)[1]


def test_every_place_has_the_same_version():
    chart = yaml.safe_load((TOP / "packaging/helm/corecatch/Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION)
    assert f"Version:        {VERSION}\n" in (TOP / "packaging/rpm/corecatch.spec").read_text()
    assert re.search(r"^## (.*)", (TOP / "docs/changelog.md").read_text(), re.M)[1] == VERSION


def test_another_processor_is_refused_at_once(scratch):
    machine = "system = 'linux'\ncpu_family = 'ppc64'\ncpu = 'ppc64le'\nendian = 'little'"
    (scratch / "cross").write_text(f"[binaries]\nc = 'cc'\n[host_machine]\n{machine}\n")
    done = run("meson", "setup", scratch / "build", TOP, "--cross-file", scratch / "cross", check=False)
    assert done.returncode == 1
    assert (
        "corecatch runs only on Linux for x86-64 and little-endian arm64, and this is linux for ppc64." in done.stdout
    )


def test_without_apt_the_scripts_say_what_to_install(scratch):
    for name in ("sed", "xargs", "cat", "echo"):
        (scratch / name).symlink_to(shutil.which(name))
    script = '. packaging/dependencies.sh; install_packages "${build_packages[@]}"'
    advice = run("/bin/bash", "-c", script, cwd=TOP, env={"PATH": str(scratch)}).stderr
    assert "sudo dnf install gcc meson" in advice
    for library in re.findall(r"dependency\('(\w+)', version", (TOP / "meson.build").read_text()):
        assert f'"pkgconfig({library})"' in advice


@pytest.mark.long
def test_an_ordinary_user_builds_tests_and_installs_without_the_optional_parts(scratch):
    source, prefix = copy_sources(scratch / "source"), scratch / "source/prefix"
    run("chown", "-R", "1001:1001", source)
    script = f"""meson setup build --werror --prefix={prefix} -Dcurl=disabled -Dselinux=disabled -Dtests=enabled
        meson test -C build --print-errorlogs; meson install -C build"""
    run("sh", "-ec", script, **as_user(1001) | {"cwd": source}, env={"PATH": "/usr/bin:/bin"}, timeout=1800)

    installed = [
        line for line in (source / "build/meson-logs/install-log.txt").read_text().splitlines() if line[0] != "#"
    ]
    assert [path for path in installed if not Path(path).is_relative_to(prefix)] == []
    assert (prefix / "etc/corecatch.conf").exists()
    assert not [path for path in installed if path.endswith(("corecatch-courier", "corecatch.cil"))]

    (prefix / "etc/corecatch.conf").write_text(f"Directory={scratch}/store\nSentryDSN=http://key@127.0.0.1:1/1\n")
    assert "built without libcurl" in " ".join(run(prefix / "bin/corecatch", "doctor", check=False).stdout.split())


@pytest.mark.long
def test_the_header_of_libiberty_is_found_where_fedora_has_it(scratch):
    shutil.copytree("/usr/include/libiberty", scratch / "include")
    source = TOP / "src/confined/runtime/cxx.c"
    folders = [f"-I{path}" for path in (TOP / "src", TOP / "src/confined", TOP / "build/src", scratch / "include")]
    run(
        *private_mounts("mount -t tmpfs none /usr/include/libiberty"),
        "cc",
        "-D_GNU_SOURCE",
        "-fsyntax-only",
        *folders,
        source,
    )


@pytest.mark.long
def test_the_oldest_meson_and_libraries(scratch):
    """Debian 11's libraries and gcc 10, with the glibc of RHEL 9 and the meson of Ubuntu 22.04."""
    work = copy_sources(scratch / "work")
    shutil.copytree(CACHE / "glibc-2.34/x86_64-conda-linux-gnu/sysroot", work / "glibc", symlinks=True)
    shutil.copytree(next(CACHE.glob("meson-0.61/lib/*/site-packages/mesonbuild")), work / "mesonbuild")
    libraries = "/usr/lib/x86_64-linux-gnu"
    script = f"""cd /mnt; export PYTHONPATH=/mnt
        export CC="gcc --sysroot=/mnt/glibc -B/mnt/glibc/usr/lib64
            -idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu"
        export LDFLAGS="-L/mnt/glibc/usr/lib64 -L{libraries} -L/lib/x86_64-linux-gnu
            -Wl,-rpath-link,/mnt/glibc/lib64:/lib/x86_64-linux-gnu:{libraries}
            -Wl,--dynamic-linker=/mnt/glibc/lib64/ld-linux-x86-64.so.2
            -Wl,--disable-new-dtags,-rpath,/mnt/glibc/lib64:/lib/x86_64-linux-gnu:{libraries}"
        meson() {{ python3 -m mesonbuild.mesonmain "$@"; }}
        meson setup build --werror --fatal-meson-warnings -Dtests=enabled -Dman=enabled
        ninja -C build -k 0
        meson test -C build --no-rebuild --print-errorlogs"""
    shown = run(*inside(builder_root("bullseye", "gdb", "zstd"), work), "sh", "-ec", script, check=False, timeout=1800)
    assert shown.returncode == 0, re.sub(r"\[\d+/\d+\].*\n", "", shown.stdout)[-6000:] + shown.stderr
    assert "Version: 0.61.2" in shown.stdout
    assert re.search(r"Skipped: +0", shown.stdout)
    for library, least in re.findall(r"dependency\('(\w+)', version: '>= ([\d.]+)'", (TOP / "meson.build").read_text()):
        assert f"dependency {library} found: YES {least}" in shown.stdout


@pytest.mark.long
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_newest_compilers_give_no_warning(scratch, compiler):
    root = builder_root("testing", "meson", "clang")
    script = f"cd /mnt; CC={compiler} meson setup build --werror -Dtests=enabled; ninja -C build -k 0"
    done = run(*inside(root, copy_sources(scratch / "work")), "sh", "-ec", script, check=False, timeout=1800)
    assert [line for line in done.stdout.splitlines() if re.search(r" (warning|error):|WARNING:", line)] == []
    assert done.returncode == 0
