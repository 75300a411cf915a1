#!/bin/bash
# tests/fuzz/run.sh [SECONDS]: runs each fuzzer under ASan and UBSan, for so long, or else for a fixed
# number of inputs from a fixed seed. It needs the build of tests/run.sh. Findings land in build-fuzz/.
set -euo pipefail
cd "$(dirname "$0")/../.."
export PYTHONDONTWRITEBYTECODE=1

[ -e build-fuzz/build.ninja ] || CC=clang meson setup build-fuzz -Dfuzzers=true -Dtests=disabled -Dman=disabled \
	-Db_sanitize=address,undefined -Db_lundef=false -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all' >/dev/null
# The slowest come first, so that they run side by side.
targets=(reports runtimes core linkmap config record seektable proc python go_table tracing bundle index containers oom replies)
ninja -C build-fuzz "${targets[@]/#/tests/fuzz/}" | tail -n 20
PYTHONPATH=tests/support /usr/bin/python3 tests/fuzz/seeds.py build-fuzz/corpus

fuzz() {
	local target=$1 log=build-fuzz/$1.log
	shift
	"build-fuzz/tests/fuzz/$target" "$@" -timeout=20 -max_len=65536 -artifact_prefix="build-fuzz/$target-" \
		"build-fuzz/corpus/$target" </dev/null >"$log" 2>&1 || { tail -n 50 "$log"; return 1; }
	echo "$target: $(tail -n 1 "$log")"
}
export -f fuzz

length=(-runs=5000 -seed=1)
[ $# = 0 ] || length=(-max_total_time="$1")
printf '%s\n' "${targets[@]}" | xargs -P "$(nproc)" -I{} bash -c 'fuzz "$@"' - {} "${length[@]}"
