#!/bin/bash
# steps.sh prepare|unpack|run|summarize: the steps of action.yml.
set -euo pipefail
shopt -s nullglob
top=$(cd "$(dirname "$0")/../.." && pwd)
corecatch=$RUNNER_TEMP/corecatch/bin/corecatch

prepare() {
	local sources
	sources=$(cd "$top" && find meson* src packaging -type f -print0 | sort -z | xargs -0 cat | sha256sum)
	echo "sources=${sources:0:16}" >>"$GITHUB_OUTPUT"
	echo "folder=$(mktemp -d "$RUNNER_TEMP/crashes.XXXXXX")" >>"$GITHUB_OUTPUT"
}

unpack() {
	local cache=$RUNNER_TEMP/corecatch-archive
	local archives=("$cache"/*.tar.gz)
	if [ -n "$CORECATCH_ARCHIVE" ]; then
		archives=("$CORECATCH_ARCHIVE")
	elif [ ${#archives[@]} = 0 ]; then
		archives=("$("$top/packaging/build-portable.sh" "$cache")")
	fi
	mkdir -p "$RUNNER_TEMP/corecatch"
	tar -C "$RUNNER_TEMP/corecatch" -xf "${archives[0]}"
}

# bash gets the options that a step of its own would have.
run() {
	local options
	read -r -d '' -a options <<<"$CORECATCH_OPTIONS" || true
	exec "$corecatch" run --output="$CORECATCH_FOLDER" "${options[@]}" -- \
		bash --noprofile --norc -eo pipefail -c "$CORECATCH_COMMAND"
}

# Whatever a process could choose stands in a block of code, here as in a report.
summarize() {
	local summary=$CORECATCH_FOLDER/summary.json bundle
	grep -qs '"signature"' "$summary" || return 0
	for bundle in "$CORECATCH_FOLDER"/*.tar.zst; do
		"$corecatch" report "$bundle"
		echo
	done
	printf '<details><summary>Each bug, with its count and its bundle</summary>\n\n'
	sed 's/^/    /' "$summary"
	printf '\n</details>\n'
}

case $1 in
prepare) prepare ;;
unpack) unpack ;;
run) run ;;
summarize) summarize >>"$GITHUB_STEP_SUMMARY" ;;
esac
