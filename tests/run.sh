#!/bin/bash
# tests/run.sh [--all] [PYTEST-ARGUMENT...]: installs what the tests need, builds, and runs them. See docs/testing.md.
set -euo pipefail
[ "$(id -u)" = 0 ] || exec sudo --preserve-env=CI "$0" "$@"
cd "$(dirname "$0")/.."
# shellcheck source=tests/support/environment.sh
. tests/support/environment.sh

install_packages "${test_packages[@]}" binutils time zsh dwz llvm clang libclang-rt-dev \
	qemu-system-x86 qemu-system-arm qemu-user cpio mmdebstrap kmod debhelper lintian rpm rclone bzip2 ca-certificates python3-yaml \
	git lld musl-tools libc++-dev libc++abi-dev lldb age lz4 xz-utils python3-markdown-it tini jq openssl
command -v go >/dev/null || install_packages golang-go
command -v rustc >/dev/null || install_packages rustc
command -v node >/dev/null || install_packages nodejs
command -v javac >/dev/null || install_packages default-jdk-headless
unpack_package prometheus prometheus
unpack_package prometheus-node-exporter prometheus

from_conda_forge seaweedfs seaweedfs
from_conda_forge duckdb duckdb-cli=1.5.1 duckdb-extension-httpfs=1.5.1
if [[ " $* " == *" --all "* ]]; then
	from_conda_forge kubernetes kubernetes-server kubernetes-client kubernetes-node
	for version in 3.10 3.12 3.13 3.14 3.15; do
		from_conda_forge "python-$version" "python=$version"
	done
	from_conda_forge python-3.14t 'python=3.14=*_cp314t'
	from_conda_forge dotnet dotnet-sdk
	from_conda_forge nodejs nodejs
	from_conda_forge pystack pystack
	from_conda_forge rust-arm64 rust=1.94 rust-std-aarch64-unknown-linux-gnu=1.94
	from_conda_forge postgresql postgresql
	from_pypi bugsink bugsink==2.6.2
	install_packages buildah golang-1.19-go delve rustc ruby php-cli
	unpack_package nginx nginx
	unpack_package etcd-server etcd
	unpack_package containerd containerd
fi

tests/guest/image.sh testing >/dev/null &
image=$!
build_for_tests
[ -e build-sanitized/build.ninja ] || meson setup build-sanitized --werror -Dman=disabled -Db_sanitize=address,undefined \
	-Dc_args=-fno-sanitize-recover=all >/dev/null

status=0
meson test -C build-sanitized --print-errorlogs | grep -v '^\[' || status=1
tests/fuzz/run.sh | grep -v '^\[' || status=1
wait $image
rm -f build/results.xml
(cd tests && /usr/bin/python3 -m pytest -q --tb=short -n "$(nproc)" --maxprocesses 4 --dist loadfile \
	--junitxml ../build/results.xml "$@") || status=1

/usr/bin/python3 tests/support/tally.py "$status"
