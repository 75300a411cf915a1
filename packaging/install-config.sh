#!/bin/sh
# Run by "meson install": installs the config file, unless there is one.
set -eu
target=${DESTDIR:-}$2/corecatch.conf
mkdir -p "$target.d"
[ -e "$target" ] || install -m 644 "$1" "$target"
