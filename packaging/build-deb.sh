#!/bin/bash
# packaging/build-deb.sh OUTDIR: installs the build dependencies, and makes OUTDIR/corecatch_*.deb.
set -euo pipefail
[ $# = 1 ] || { echo "usage: $0 OUTDIR" >&2; exit 2; }
mkdir -p "$1"
out=$(realpath "$1")
cd "$(dirname "$0")/.."
# shellcheck source=packaging/dependencies.sh
. packaging/dependencies.sh
install_packages "${build_packages[@]}" build-essential debhelper libcmocka-dev python3 zstd

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/corecatch"
cp -r meson.build meson_options.txt LICENSE README.md src tests packaging docs packaging/debian "$work/corecatch"
cd "$work/corecatch"

# The version and the licence each stand once in the tree.
version=$(sed -n "s/^  version: '\(.*\)',/\1/p" meson.build)
cat >debian/changelog <<CHANGELOG
corecatch ($version) unstable; urgency=medium

  * Release $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")
CHANGELOG
sed -e '1,4d' -e 's/^$/./' -e 's/^/ /' LICENSE >>debian/copyright

dpkg-buildpackage --build=binary --no-sign
cp ../corecatch*.deb "$out"
