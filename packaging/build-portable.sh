#!/bin/bash
# packaging/build-portable.sh DIR [MESON-OPTION...]: leaves DIR/corecatch-VERSION-linux-PROCESSOR.tar.gz, whose static
# programs run wherever it is unpacked. For another processor, give meson's --cross-file with an absolute path.
set -euo pipefail
[ $# -ge 1 ] || { echo "usage: $0 DIR [MESON-OPTION...]" >&2; exit 2; }
mkdir -p "$1"
out=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
# shellcheck source=packaging/dependencies.sh
. packaging/dependencies.sh
install_packages "${portable_packages[@]}" binutils

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
quietly() {
	"$@" >"$work/log" 2>&1 || { tail -n 30 "$work/log" >&2; exit 1; }
}

# With /usr as its prefix, it reads the same /etc/corecatch.conf as a package does.
quietly meson setup "$work/build" --prefix=/usr --buildtype=plain -Dc_args=-O2 -Dc_link_args="-s ${LDFLAGS:-}" \
	-Dstatic=true -Dservice=disabled -Dcurl=disabled -Dman=disabled -Dtests=disabled "$@"
quietly meson install -C "$work/build" --destdir "$work"
top=$work/usr

# The programs hold these libraries, whose licences have to go with them.
mkdir -p "$top/share/licenses"
cp LICENSE "$top/share/licenses/corecatch"
for package in libc6 libacl1 libarchive-dev libbz2-dev libdw-dev libiberty-dev libjansson-dev liblz4-dev liblzma-dev \
	libseccomp-dev libzstd-dev zlib1g-dev; do
	cp "/usr/share/doc/$package/copyright" "$top/share/licenses/${package%-dev}" 2>/dev/null ||
		echo "The licence of $package was not found. Add it before you pass the archive on." >&2
done

processor=x86_64
if readelf -h "$top/bin/corecatch" | grep -q AArch64; then processor=arm64; fi
archive=$out/corecatch-$(sed -n "s/^  version: '\(.*\)',/\1/p" meson.build)-linux-$processor.tar.gz
chmod -R u=rwX,go=rX "$top"
tar -C "$top" --owner=0 --group=0 --numeric-owner --sort=name -czf "$archive" bin libexec share
echo "$archive"
