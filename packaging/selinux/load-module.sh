#!/bin/sh
# corecatch-selinux install|remove: loads corecatch's policy module and labels its files, or takes the module out.
# It does nothing on a machine that has no SELinux policy. The packages run it.
set -eu
libexec=$(dirname "$0")
module=$(realpath "$libexec/../share/selinux/packages/corecatch.cil")

# Installing a module rebuilds the whole policy, which is slow. Most upgrades leave the module as it is.
is_installed() (
	folder=$(mktemp -d)
	trap 'rm -rf "$folder"' EXIT
	cd "$folder" && semodule --priority=200 --extract=corecatch >/dev/null 2>&1 && cmp -s corecatch.cil "$module"
)

if ! command -v semodule >/dev/null || ! semodule --list-modules >/dev/null 2>&1; then
	exit 0
fi
case ${1:-} in
install) is_installed || semodule --priority=200 --install="$module" --noreload ;;
remove) semodule --priority=200 --remove=corecatch --noreload ;;
*) echo "usage: $0 install|remove" >&2; exit 2 ;;
esac

# Without a running policy, the module takes effect at the boot that turns SELinux on.
if selinuxenabled; then
	load_policy
	restorecon -Ri "$libexec"/corecatch* /var/lib/corecatch /run/corecatch
fi
