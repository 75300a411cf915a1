#!/bin/bash
# Builds corecatch and the test programs for the arm64 guests, into build-arm64, and prints the compiler's options.
set -euo pipefail
cd "$(dirname "$0")/../.."
sysroot=$(tests/guest/image.sh arm64)/root
options=(--target=aarch64-linux-gnu "--sysroot=$sysroot" -fuse-ld=lld -mbranch-protection=standard -Qunused-arguments)

mkdir -p build-arm64
exec {lock}>build-arm64/lock
flock "$lock"
if ! grep -qsF "$sysroot" build-arm64/cross.ini; then
	rm -rf build-arm64/meson-private
	quoted=$(printf "'%s', " "${options[@]}")
	cat >build-arm64/cross.ini <<-CROSS
		[binaries]
		c = ['clang', ${quoted%, }]
		cpp = ['clang++', ${quoted%, }]
		ar = 'ar'
		pkgconfig = 'pkg-config'
		[properties]
		sys_root = '$sysroot'
		pkg_config_libdir = '$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$sysroot/usr/share/pkgconfig'
		[host_machine]
		system = 'linux'
		cpu_family = 'aarch64'
		cpu = 'aarch64'
		endian = 'little'
	CROSS
	meson setup build-arm64 --cross-file build-arm64/cross.ini --prefix=/usr --werror -Dtests=disabled -Dtest_programs=true -Dman=disabled >&2
fi
meson install -C build-arm64 --quiet --destdir root >&2
echo "${options[*]}"
