# shellcheck shell=bash
# Sourced by the scripts that build corecatch: what it needs on Debian, and how to get it.

portable_packages=(
	gcc libc6-dev meson ninja-build pkg-config libjansson-dev libacl1-dev libzstd-dev libdw-dev libelf-dev
	libiberty-dev libseccomp-dev libarchive-dev liblz4-dev zlib1g-dev
)
# shellcheck disable=SC2034
build_packages=("${portable_packages[@]}" scdoc libsystemd-dev)
# Any flavour of libcurl will do, and to install one removes the others.
pkg-config --exists libcurl 2>/dev/null || build_packages+=(libcurl4-gnutls-dev)

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# The spec names each library as pkg-config does, which dnf and zypper both understand.
say_what_to_install() {
	local wanted
	wanted=$(sed -n 's/^BuildRequires: *\(pkgconfig([a-z]*)\).*/"\1"/p' packaging/rpm/corecatch.spec | xargs -d '\n')
	cat >&2 <<-ADVICE
		There is no apt here, so nothing was installed. If the build fails, run this, or its like for your system:
		  sudo dnf install gcc meson gdb binutils-devel $wanted
		RHEL and its relatives have some of those in the repository CRB.
	ADVICE
}

# Installs those that are missing, without starting any service that they bring.
install_packages() {
	local package missing=()
	if ! command -v apt-get >/dev/null; then
		say_what_to_install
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
