"""The Debian package through its life in the guest, and the RPM."""

import pytest
from guest import booted
from product import TOP, run
from roots import bootstrap, copy_sources

# Each kernel's guest is one release of Debian. This machine's own release is built without a chroot.
SUITES = {"6.1": None, "6.12": "trixie", "testing": "testing"}


@pytest.fixture(scope="module")
def deb(shared):
    run(TOP / "packaging/build-deb.sh", shared / "deb", timeout=900)
    (path,) = (shared / "deb").glob("corecatch_*.deb")
    return path


def build_in_chroot(suite, folder):
    """Builds the package with that release's own compiler and libraries, as a user of it would."""
    hooks = [f"git -C {TOP} ls-files -z | tar -C {TOP} -c --null -T - | tar -x -C $1/srv"]
    hooks += ["chroot $1 /srv/packaging/build-deb.sh /out", f"sync-out /out {folder}"]
    bootstrap(suite, "/dev/null", *(f"--customize-hook={each}" for each in hooks))
    (path,) = folder.glob("corecatch_*.deb")
    return path


def test_lintian_finds_nothing(deb):
    assert run("lintian", "--allow-root", "--fail-on", "error,warning", deb).stdout == ""
    assert "core-dump-handler" not in run("dpkg-deb", "--field", deb).stdout


@pytest.mark.long
@pytest.mark.parametrize("system", SUITES)
def test_install_crash_reboot_upgrade_and_remove(deb, scratch, system):
    if SUITES[system]:
        deb = build_in_chroot(SUITES[system], scratch)
    with booted(system) as guest:
        guest.install_programs()
        guest.write("/root/corecatch.deb", deb.read_bytes())
        guest.run("dpkg -i /root/corecatch.deb", timeout=800)
        assert guest.await_verification() == "success"
        assert guest.run("getent passwd corecatch").endswith("/nologin\n")
        guest.configure()
        if system == "6.12":  # this guest has an SELinux policy
            assert "corecatch" in guest.run("semodule --list-modules").split()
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

        guest.run("dpkg -r corecatch; ulimit -c unlimited; crasher name=afterwards || true", timeout=800)
        guest.wait("ls /var/lib/systemd/coredump/core.afterwards.*")
        assert guest.run("ls /var/lib/corecatch/crashes/*.json").count("\n") == 3
        if system == "6.12":
            assert "corecatch" not in guest.run("semodule --list-modules").split()


@pytest.mark.long
def test_rpmbuild_takes_what_meson_dist_makes(scratch):
    source = copy_sources(scratch / "source")
    commit = "git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm all"
    run("sh", "-ec", f"{commit}; meson setup build; meson dist -C build", cwd=source, timeout=1800)
    (archive,) = source.glob("build/meson-dist/*.tar.xz")

    # The build dependencies are there, but as Debian's packages, of which rpm knows nothing.
    options = ["--nodeps", "--define", f"_topdir {scratch}", "--load", TOP / "tests/packaging/fedora.macros"]
    assert "Fail:               0" in run("rpmbuild", "-tb", *options, archive, timeout=1800).stdout
    (package,) = scratch.glob("RPMS/*/corecatch-[0-9]*.rpm")
    files = run("rpm", "-qlp", package).stdout.split()
    assert {"/usr/libexec/corecatch-handler", "/usr/share/selinux/packages/corecatch.cil"} <= set(files)
    scripts = run("rpm", "-qp", "--scripts", package).stdout
    assert "/usr/libexec/corecatch-selinux install" in scripts
    assert "%" not in scripts
