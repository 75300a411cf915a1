"""Root folders of other releases of Debian, made from this machine's mirror."""

import fcntl
import re
import shutil

from helpers import private_mounts
from product import CACHE, TOP, run

BUILD_PACKAGES = "gcc libc6-dev ninja-build pkg-config python3 scdoc libcmocka-dev libsystemd-dev libjansson-dev"
BUILD_PACKAGES += " libacl1-dev libzstd-dev libdw-dev libiberty-dev libseccomp-dev libarchive-dev libcurl4-gnutls-dev"


def bootstrap(suite, target, *options):
    targets = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").stdout.split()
    mirror = next(uri for uri in targets if uri.endswith("/debian/"))
    proxies = [line for line in run("apt-config", "dump").stdout.splitlines() if re.match("Acquire::.*Proxy", line)]
    settings = [f"--aptopt={line}" for line in ['Acquire::Check-Valid-Until "false";', *proxies]]
    settings += ["--quiet", "--variant=apt", "--dpkgopt=force-unsafe-io", *options]
    source = f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} {suite} main"
    run("mmdebstrap", *settings, suite, target, source, timeout=1800)


def builder_root(suite, *packages):
    """A root with all that a build needs but meson, and with these packages. It is kept for the next run."""
    root = CACHE / "-".join(["root", suite, *packages])
    with open(f"{root}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            partial = root.with_name(root.name + ".partial")
            shutil.rmtree(partial, ignore_errors=True)
            bootstrap(suite, partial, f"--include={BUILD_PACKAGES} {' '.join(packages)}")
            partial.rename(root)
    return root


def inside(root, work, user=1001):
    """A wrapper that runs a command in that root as an ordinary user, who has the folder work as /mnt."""
    run("chown", "-R", f"{user}:{user}", work)
    script = (
        f"mkdir -p {root}/proc {root}/dev {root}/mnt; mount --rbind /proc {root}/proc; mount --rbind /dev {root}/dev"
    )
    script += f"; mount --bind {work} {root}/mnt"
    return [
        *private_mounts(script),
        "env",
        "-i",
        "PATH=/usr/sbin:/usr/bin:/bin",
        "chroot",
        f"--userspec={user}:{user}",
        root,
    ]


def copy_sources(folder):
    folder.mkdir()
    names = run("git", "-C", TOP, "ls-files", "-z").stdout
    archive = run("tar", "-C", TOP, "-c", "--null", "-T", "-", input=names.encode(), text=False).stdout
    run("tar", "-x", "-C", folder, input=archive, text=False)
    return folder
