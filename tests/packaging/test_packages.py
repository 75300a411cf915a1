"""The Debian package through its life in the guest, and the RPM."""

import pytest
from guest import booted
from product import TOP, run


@pytest.fixture(scope="module")
def deb(shared):
    run(TOP / "packaging/build-deb.sh", shared / "deb", timeout=900)
    (path,) = (shared / "deb").glob("corecatch_*.deb")
    return path


def test_lintian_finds_nothing(deb):
    assert run("lintian", "--allow-root", "--fail-on", "error,warning", deb).stdout == ""
    assert "core-dump-handler" not in run("dpkg-deb", "--field", deb).stdout


@pytest.mark.long
def test_install_crash_reboot_upgrade_and_remove(deb):
    with booted() as guest:
        guest.install_programs()
        guest.write("/root/corecatch.deb", deb.read_bytes())
        guest.run("dpkg -i /root/corecatch.deb")
        guest.configure()
        crashes = [guest.crash("crasher heap=8M")]
        guest.reboot()
        crashes.append(guest.crash("crasher heap=8M", "announce"))

        # The handler is stopped in mid-capture, as soon as its core has a file.
        pid, heap, _ = guest.run(
            """crasher heap=128M >/tmp/line &
            until compgen -G '/var/lib/corecatch/crashes/*.core.partial' >/dev/null; do :; done
            kill -STOP $(pgrep -x corecatch-handl); cat /tmp/line"""
        ).split()
        daemon = guest.run("systemctl show -P MainPID corecatchd")
        guest.run("dpkg -i /root/corecatch.deb")
        assert guest.run("systemctl show -P MainPID corecatchd") not in (daemon, "0\n")
        assert guest.record(pid)["outcome"] == "capturing"
        guest.run("kill -CONT $(pgrep -x corecatch-handl)")
        guest.check_heap(guest.finished(pid) | {"heap": heap}, "heap=128M")
        for crash in crashes:
            guest.check_heap(crash, "heap=8M")

        guest.run("dpkg -r corecatch; ulimit -c unlimited; crasher name=afterwards || true")
        guest.wait("ls /var/lib/systemd/coredump/core.afterwards.*")
        assert guest.run("ls /var/lib/corecatch/crashes/*.json").count("\n") == 3


@pytest.mark.long
def test_rpmbuild(scratch):
    spec = TOP / "packaging/rpm/corecatch.spec"
    version = run("rpmspec", "-q", "--srpm", "--qf", "%{version}", spec).stdout
    assert f"version: '{version}'" in (TOP / "meson.build").read_text()
    (scratch / "SOURCES").mkdir()
    names = ["meson.build", "meson_options.txt", "LICENSE", "README.md", "src", "tests", "packaging", "docs"]
    archive = scratch / f"SOURCES/corecatch-{version}.tar.gz"
    run("tar", "-C", TOP, "-czf", archive, f"--transform=s,^,corecatch-{version}/,", *names)

    # The build dependencies are there, but as Debian's packages, of which rpm knows nothing.
    run("rpmbuild", "-bb", "--nodeps", "--define", f"_topdir {scratch}", spec, timeout=900)
    (package,) = scratch.glob(f"RPMS/*/corecatch-{version}*.rpm")
    assert "/usr/libexec/corecatch-handler\n" in run("rpm", "-qlp", package).stdout
