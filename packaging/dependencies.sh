# shellcheck shell=bash
# Sourced by the scripts that build corecatch: what it needs on Debian, and how to get it.

# shellcheck disable=SC2034
build_packages=(
	gcc libc6-dev meson ninja-build pkg-config scdoc libsystemd-dev libjansson-dev libacl1-dev libzstd-dev
	libdw-dev libelf-dev libiberty-dev libseccomp-dev libarchive-dev zlib1g-dev
)
# Any flavour of libcurl will do, and to install one removes the others.
pkg-config --exists libcurl 2>/dev/null || build_packages+=(libcurl4-gnutls-dev)

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those that are missing, without starting any service that they bring.
install_packages() {
	local package missing=()
	if ! command -v apt-get >/dev/null; then
		echo "There is no apt here, so this goes on as if the like of these were installed: $*" >&2
		return
	fi
	for package in "$@"; do
		dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0

	echo "Installing: ${missing[*]}" >&2
	as_root apt-get -qq update
	as_root env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null
}
