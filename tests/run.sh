#!/bin/bash
# tests/run.sh [--guest|--all] [PYTEST-ARGUMENT...]: installs what the tests need, builds, and runs them.
# Alone it runs "meson test" and the suites on this machine. --guest runs the next tier in their place, and --all runs
# everything. See docs/testing.md.
set -euo pipefail
[ "$(id -u)" = 0 ] || exec sudo --preserve-env=CI "$0" "$@"
cd "$(dirname "$0")/.."
# shellcheck source=tests/support/environment.sh
. tests/support/environment.sh

tier=host status=0
case ${1:-} in --guest | --all) tier=${1#--} && shift ;; esac
results=$PWD/build/results

install_for_host() {
	install_packages "${test_packages[@]}" binutils time zsh dwz llvm clang libclang-rt-dev rclone bzip2 ca-certificates \
		python3-yaml git lld musl-tools libc++-dev libc++abi-dev lldb age lz4 xz-utils python3-markdown-it tini jq openssl patchelf \
		doctest-dev libgtest-dev cmake
	command -v go >/dev/null || install_packages golang-go
	command -v rustc >/dev/null || install_packages rustc
	command -v cargo >/dev/null || install_packages cargo
	command -v node >/dev/null || install_packages nodejs
	command -v javac >/dev/null || install_packages default-jdk-headless
	unpack_package prometheus prometheus
	unpack_package prometheus-node-exporter prometheus
	from_conda_forge seaweedfs seaweedfs
	from_conda_forge duckdb duckdb-cli=1.5.1 duckdb-extension-httpfs=1.5.1
}

install_for_guest() {
	install_packages qemu-system-x86 cpio mmdebstrap kmod debhelper lintian \
		googletest librust-regex-syntax-dev golang-github-yuin-goldmark-dev
	from_conda_forge helm kubernetes-helm
	from_conda_forge actionlint actionlint
}

install_for_all() {
	from_conda_forge kubernetes kubernetes-server kubernetes-client kubernetes-node
	for version in 3.10 3.12 3.13 3.14 3.15; do
		from_conda_forge "python-$version" "python=$version"
	done
	from_conda_forge python-3.14t 'python=3.14=*_cp314t'
	from_conda_forge dotnet dotnet-sdk
	from_conda_forge nodejs nodejs
	from_conda_forge pystack pystack
	from_conda_forge zig zig=0.15
	from_conda_forge rust-arm64 rust=1.94 rust-std-aarch64-unknown-linux-gnu=1.94
	from_conda_forge postgresql postgresql
	from_conda_forge glibc-2.34 sysroot_linux-64=2.34
	from_pypi meson-0.61 meson==0.61.2
	from_pypi bugsink bugsink==2.6.2
	install_packages qemu-system-arm qemu-user rpm buildah golang-1.19-go delve rustc ruby php-cli libtcmalloc-minimal4 \
		catch2 libboost-test-dev libpython3.11-testsuite
	unpack_package nginx nginx
	unpack_package etcd-server etcd
	unpack_package containerd containerd
}

run_meson_test() {
	[ -e build-sanitized/build.ninja ] || meson setup build-sanitized --werror -Dman=disabled -Dtests=enabled \
		-Db_sanitize=address,undefined -Dc_args=-fno-sanitize-recover=all >/dev/null
	meson test -C build --print-errorlogs | grep -v '^\[' || status=1
	cp build/meson-logs/testlog.txt "$results/meson.txt"
	# A sanitizer cannot work inside the sandbox, so only the unit tests run under them, and with the plain reader.
	ninja -C build-sanitized | tail -n 40
	cp build/src/confined/corecatch-reader build-sanitized/tests/unit
	meson test -C build-sanitized --no-rebuild --suite unit --print-errorlogs | grep -v '^\[' || status=1
}

# The fuzzers count as one test, so that a finding shows in the total beside any other failure.
run_fuzzers() {
	local result=ok
	tests/fuzz/run.sh | grep -v '^\[' || result="not ok"
	echo "$result 1 the fuzzers" | tee "$results/fuzz.txt"
}

# run_pytest NAME ARGUMENT...
run_pytest() {
	(cd tests && "${wrapper[@]}" /usr/bin/python3 -m pytest -q --tb=short -n "$(nproc)" --maxprocesses 4 --dist loadfile \
		--junitxml "$results/$1.xml" "${@:2}") || status=1
}

# Where core_pattern is a pipe or a socket, the tests make their cores with a tracer. This has them see such a
# pattern, in a mount namespace of their own, and leaves the machine's as it is.
run_as_if_on_a_pipe() {
	echo '|/usr/share/apport/apport -p%p -s%s' >build/other-pattern
	# shellcheck disable=SC2016
	local wrapper=(unshare --mount sh -ec 'mount --bind "$0" /proc/sys/kernel/core_pattern; exec "$@"' "$PWD/build/other-pattern")
	run_pytest on-a-pipe e2e fleet
}

install_for_host
if [ "$tier" != host ]; then
	install_for_guest
	tests/guest/image.sh testing >/dev/null &
fi
[ "$tier" != all ] || install_for_all
build_for_tests
# The guest's tier adds its results to those of the host's.
[ "$tier" = guest ] || rm -rf "$results"
mkdir -p "$results"

wrapper=()
case $tier in
host)
	run_meson_test
	run_pytest host "$@"
	;;
guest)
	run_fuzzers
	run_as_if_on_a_pipe
	run_pytest guest --guest guest oracle packaging "$@"
	;;
all)
	run_meson_test
	run_fuzzers
	run_pytest all --all "$@"
	;;
esac
/usr/bin/python3 tests/support/tally.py "$results" "$status"
