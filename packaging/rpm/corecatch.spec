# RHEL has scdoc in EPEL. Where there is none, build with --without man.
%bcond_without man
%bcond_without curl

Name:           corecatch
Version:        1.0.0
Release:        1%{?dist}
Summary:        Fast core dump handler that never fills the disk
License:        MIT
Source0:        %{name}-%{version}.tar.xz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc
BuildRequires:  meson >= 0.61
BuildRequires:  python3
BuildRequires:  zstd
BuildRequires:  systemd-rpm-macros
# For libiberty's demanglers. binutils-devel provides it.
BuildRequires:  binutils-static
BuildRequires:  pkgconfig(cmocka)
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libacl)
BuildRequires:  pkgconfig(libarchive)
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(libseccomp)
BuildRequires:  pkgconfig(libsystemd)
BuildRequires:  pkgconfig(libzstd)
BuildRequires:  pkgconfig(zlib)
%if %{with curl}
BuildRequires:  pkgconfig(libcurl)
%endif
%if %{with man}
BuildRequires:  scdoc
%endif
Requires(pre):  shadow-utils
Requires(post): (policycoreutils if selinux-policy)
Recommends:     gdb
Suggests:       jq
Suggests:       rclone

%description
corecatch stores the core of a crashed process, lets the process go as soon
as it can, and keeps free space above a floor. Every crash leaves a record
with the reason for what was kept, and a backtrace in the journal.

Start it with: systemctl enable --now corecatch

%prep
%autosetup

%build
%meson -Dunitdir=%{_unitdir} %{!?with_man:-Dman=disabled} %{!?with_curl:-Dcurl=disabled}
%meson_build

%install
%meson_install

%check
%meson_test

%pre
getent passwd corecatch >/dev/null ||
    useradd --system --user-group --home-dir / --shell /sbin/nologin corecatch
exit 0

%post
%{_libexecdir}/corecatch-selinux install || echo "corecatch's SELinux module could not be loaded." >&2
%systemd_post corecatch.service

%preun
%systemd_preun corecatch.service corecatchd.service
if [ "$1" = 0 ]; then
    if [ -e /run/corecatch/saved ]; then corecatch unregister || :; fi
    %{_libexecdir}/corecatch-selinux remove || :
fi

# An upgrade must leave no moment without a handler, so corecatch.service is only reloaded. RHEL 9 has no macro for that.
%postun
%systemd_postun_with_restart corecatchd.service corecatch-listener.service
if [ "$1" != 0 ] && [ -d /run/systemd/system ]; then
    systemctl try-reload-or-restart corecatch.service || :
fi

%files
%license LICENSE
%doc README.md docs/*.md
%config(noreplace) %{_sysconfdir}/corecatch.conf
%dir %{_sysconfdir}/corecatch.conf.d
%{_bindir}/corecatch
%{_libexecdir}/corecatch*
%{_unitdir}/corecatch*
%{_unitdir}/systemd-coredump-register.service.d/
%{_sysusersdir}/corecatch.conf
%{_journalcatalogdir}/corecatch.catalog
%{_datadir}/corecatch/
%{_datadir}/selinux/packages/corecatch.cil
%{_datadir}/bash-completion/completions/corecatch
%{_datadir}/zsh/site-functions/_corecatch
%if %{with man}
%{_mandir}/man*/corecatch*
%endif

%changelog
* Sun Jan 03 2027 The corecatch authors - 1.0.0-1
- See changelog.md.
