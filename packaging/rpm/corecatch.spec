Name:           corecatch
Version:        0.1.0
Release:        1%{?dist}
Summary:        Fast core dump handler that never fills the disk
License:        MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc meson scdoc binutils-devel python3 pkgconfig(cmocka)
BuildRequires:  pkgconfig(jansson) pkgconfig(libacl) pkgconfig(libarchive) pkgconfig(libdw) pkgconfig(libelf)
BuildRequires:  pkgconfig(libcurl) pkgconfig(libseccomp) pkgconfig(libsystemd) pkgconfig(libzstd) pkgconfig(zlib)
Requires(post): shadow-utils
Requires(post): (policycoreutils if selinux-policy)
Recommends:     gdb
Suggests:       jq rclone

%description
corecatch stores the core of a crashed process, lets the process go as soon
as it can, and keeps free space above a floor. Every crash leaves a record
with the reason for what was kept, and a backtrace in the journal.

Start it with: systemctl enable --now corecatch

%prep
%setup -q

# Without one distribution's macros, so that any rpmbuild can make it.
%build
CFLAGS="%{optflags}" meson setup rpm-build --buildtype=plain --prefix=%{_prefix} --libexecdir=%{_libexecdir} \
    -Dtests=enabled -Dman=enabled
meson compile -C rpm-build

%check
meson test -C rpm-build --print-errorlogs

%install
meson install -C rpm-build --destdir %{buildroot}

%post
getent passwd corecatch >/dev/null ||
    useradd --system --user-group --home-dir / --shell /usr/sbin/nologin corecatch
%{_libexecdir}/corecatch-selinux install || echo "corecatch's SELinux module could not be loaded." >&2

%preun
if [ "$1" = 0 ]; then
    systemctl --quiet disable --now corecatch.service corecatchd.service || :
    if [ -e /run/corecatch/saved ]; then corecatch unregister || :; fi
    %{_libexecdir}/corecatch-selinux remove || :
fi

# An upgrade must leave no moment without a handler, so corecatch.service is only reloaded.
%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" != 0 ]; then systemctl try-reload-or-restart corecatch.service || :; fi
    if [ "$1" != 0 ]; then systemctl try-restart corecatchd.service corecatch-listener.service || :; fi
fi

%files
%license LICENSE
%doc README.md docs/*.md
%config(noreplace) /etc/corecatch.conf
%dir /etc/corecatch.conf.d
%{_bindir}/corecatch
%{_libexecdir}/corecatch*
%{_prefix}/lib/systemd/system/corecatch*
%{_prefix}/lib/systemd/system/systemd-coredump-register.service.d
%{_datadir}/selinux/packages/corecatch.cil
%{_prefix}/lib/sysusers.d/corecatch.conf
%{_prefix}/lib/systemd/catalog/corecatch.catalog
%{_datadir}/corecatch
%{_datadir}/bash-completion/completions/corecatch
%{_datadir}/zsh/site-functions/_corecatch
%{_mandir}/man*/corecatch*
