#!/bin/bash
# Builds corecatch in a temporary folder, has it catch a real crash, and puts everything back.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/dependencies.sh
. packaging/dependencies.sh
install_packages "${build_packages[@]}" gdb

# The path is short because core_pattern holds 127 characters.
work=$(mktemp -d /tmp/cc.XXXX)
knobs=(/proc/sys/kernel/core_pattern /proc/sys/kernel/core_pipe_limit /proc/sys/fs/suid_dumpable)
borrowed=no

corecatch() {
	"$work/usr/bin/corecatch" --config="$work/conf" "$@"
}

give_back() {
	if [ "$borrowed" != no ]; then
		corecatch unregister
		rmdir --ignore-fail-on-non-empty /run/corecatch
	fi
	borrowed=no
}

trap 'give_back; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP QUIT PIPE

say() {
	printf '\n== %s\n' "$*"
}

say "Building"
meson setup --prefix=/usr -Dcurl=disabled -Dtests=disabled -Dman=disabled "$work/build" >"$work/log" || { cat "$work/log"; exit 1; }
meson install -C "$work/build" --destdir "$work" >"$work/log" || { cat "$work/log"; exit 1; }
cc -g -o "$work/shop" packaging/examples/shop.c
cat >"$work/conf" <<CONF
Directory=$work/store
KeepFree=100M
Keep=record

[Rule only-this-program]
MatchExe=$work/shop
Keep=full
CoreLimit=ignore
CONF

obstacle=""
for knob in "${knobs[@]}"; do
	[ -w "$knob" ] || obstacle="core_pattern cannot be written here"
done
[ ! -e /run/corecatch/saved ] || obstacle="An installed corecatch has core_pattern, and keeps it"
# The kernel looks for a handler in the host's filesystem, which a container's is not.
if [ -e /.dockerenv ] || [ -e /run/.containerenv ]; then
	grep -q '^Name:.kthreadd' /proc/2/status 2>/dev/null || obstacle="core_pattern cannot be written for a container"
fi

if [ -z "$obstacle" ]; then
	say "Borrowing core_pattern, and crashing a program"
	borrowed=yes
	if corecatch register; then
		"$work/shop" || true
		for _ in $(seq 100); do
			[ -z "$(corecatch list --outcome complete shop 2>/dev/null)" ] || break
			sleep 0.1
		done
	else
		obstacle="core_pattern cannot be written here"
	fi
	give_back
fi
if [ -n "$obstacle" ]; then
	say "$obstacle, so the handler is given a core made by gdb instead"
	gdb -q -batch -nx -ex run -ex "gcore $work/core" "$work/shop" >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }
	"$work/usr/libexec/corecatch-handler" --config="$work/conf" <"$work/core"
fi

"$work/usr/libexec/corecatchd" --config="$work/conf" --once >/dev/null
say "corecatch list"
corecatch list shop
say "corecatch info shop"
corecatch info shop
say "corecatch debug shop -- -batch -ex bt"
corecatch debug shop -- -batch -ex bt
say "Done. core_pattern is as it was: $(cat "${knobs[0]}")"
