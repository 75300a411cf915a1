# shellcheck shell=bash
# Sourced by the scripts that test, check and measure, from the top of the tree.

# shellcheck source=packaging/dependencies.sh
. packaging/dependencies.sh

export CORECATCH_CACHE=${CORECATCH_CACHE:-/var/cache/corecatch-tests}
export PYTHONDONTWRITEBYTECODE=1

# shellcheck disable=SC2034
test_packages=(
	"${build_packages[@]}" g++ libcmocka-dev libfuse3-dev liburing-dev python3 python3-pytest python3-pytest-xdist
	python3-pytest-timeout gdb zstd acl strace systemd curl e2fsprogs xfsprogs btrfs-progs mount util-linux redis-server
	libabsl-dev libgoogle-glog-dev nlohmann-json3-dev
)

# Builds everything in build/, and installs it under build/root.
build_for_tests() {
	[ -e build/build.ninja ] ||
		meson setup build --prefix=/usr --werror -Dtests=enabled -Dtest_programs=true -Dbenchmarks=enabled \
			-Dstatic_handler=true >/dev/null
	ninja -C build | tail -n 40
	rm -rf build/root
	meson install -C build --quiet --destdir root
}

# unpack_package NAME FOLDER: for programs whose package would start a service or take core_pattern.
unpack_package() {
	local folder=$CORECATCH_CACHE/$2
	[ ! -e "$folder/.$1" ] || return 0
	mkdir -p "$folder"
	apt-cache show "$1" >/dev/null 2>&1 || apt-get -qq update
	(cd "$folder" && apt-get -qq -o APT::Sandbox::User=root download "$1" && dpkg -x "$1"_*.deb . && rm "$1"_*.deb && touch ".$1")
}

# from_conda_forge FOLDER PACKAGE...
from_conda_forge() {
	local folder=$CORECATCH_CACHE/$1
	shift
	[ ! -e "$folder/.done" ] || return 0
	if ! command -v micromamba >/dev/null; then
		echo "Without micromamba, what needs $* from conda-forge cannot run." >&2
		return
	fi
	rm -rf "$folder"
	micromamba create -q -y -p "$folder" -c conda-forge --override-channels "$@" >/dev/null
	touch "$folder/.done"
}

# from_pypi FOLDER PACKAGE
from_pypi() {
	local folder=$CORECATCH_CACHE/$1
	[ ! -e "$folder/.done" ] || return 0
	install_packages python3-venv
	/usr/bin/python3 -m venv --clear "$folder"
	"$folder/bin/pip" install -q "$2"
	touch "$folder/.done"
}
