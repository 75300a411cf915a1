#!/bin/sh
# corecatch-selinux install|remove: loads corecatch's policy module and labels its files, or takes the module out.
# It does nothing on a machine that has no SELinux policy. The packages run it.
set -eu
libexec=$(dirname "$0")

if ! command -v semodule >/dev/null || ! semodule --list-modules >/dev/null 2>&1; then
	exit 0
fi
case ${1:-} in
install) semodule --priority=200 --install="$libexec/../share/selinux/packages/corecatch.cil" --noreload ;;
remove) semodule --priority=200 --remove=corecatch --noreload ;;
*) echo "usage: $0 install|remove" >&2; exit 2 ;;
esac

# Without a running policy, the module takes effect at the boot that turns SELinux on.
if selinuxenabled; then
	load_policy
	restorecon -Ri "$libexec"/corecatch* /var/lib/corecatch /run/corecatch
fi
