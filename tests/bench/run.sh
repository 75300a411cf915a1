#!/bin/bash
# The benchmark: tests/bench/run.sh [--folder DIR] [--rounds N] [--baseline COMMIT] [CASE...]. See docs/benchmark.md.
# It borrows this machine's core_pattern, and puts it back.
set -euo pipefail
[ "$(id -u)" = 0 ] || exec sudo "$0" "$@"
cd "$(dirname "$0")/../.."
# shellcheck source=tests/support/environment.sh
. tests/support/environment.sh

install_packages "${test_packages[@]}" patchelf time crun rclone tini lld mmdebstrap
command -v go >/dev/null || install_packages golang-go
command -v javac >/dev/null || install_packages default-jdk-headless
from_conda_forge postgresql postgresql
from_conda_forge seaweedfs seaweedfs
for package in systemd-coredump systemd libsystemd-shared; do
	unpack_package "$package" peer
done
patchelf --set-rpath "$CORECATCH_CACHE/peer/usr/lib/x86_64-linux-gnu/systemd" \
	"$CORECATCH_CACHE"/peer/{lib/systemd/systemd-{coredump,journald},usr/bin/{coredumpctl,systemd-socket-activate}}
build_for_tests >/dev/null
PYTHONPATH=tests/support exec /usr/bin/python3 tests/bench/bench.py "$@"
