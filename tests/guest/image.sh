#!/bin/bash
# Builds the guest's root disk and its two kernels from this machine's apt sources, and prints the
# folder that holds them. The result is cached until this script or the agent changes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
key=$(cat "$0" "$here/agent.py" | sha256sum | cut -c1-12)
out=${CORECATCH_CACHE:-/var/cache/corecatch-tests}/guest-$key

packages=(
	systemd systemd-sysv systemd-coredump udev dbus kmod mount procps iproute2 acl zstd
	e2fsprogs xfsprogs python3 gdb redis-server podman crun openjdk-17-jre-headless postgresql-15 nginx nodejs
	libjansson4 libacl1 libzstd1 libdw1 libseccomp2 libarchive13 libstdc++6 libfuse3-3
)

add_kernel() {
	local series=$1 root=$2 package
	package=$(apt-cache search --names-only "^linux-image-${series/./\\.}\.[0-9].*-cloud-amd64$" |
		cut -d' ' -f1 | sort -V | tail -n 1)
	[ -n "$package" ] || { echo "apt offers no Linux $series cloud kernel" >&2; return 1; }
	apt-get -qq -o APT::Sandbox::User=root download "$package"
	dpkg -x "$package"_*.deb "kernel-$series"
	mkdir -p "$root/usr/lib/modules"
	find "kernel-$series" -mindepth 3 -maxdepth 4 -type d -path '*/lib/modules/*' -prune \
		-exec mv -t "$root/usr/lib/modules" {} +
	depmod -b "$root" "${package#linux-image-}"
	mv "kernel-$series"/boot/vmlinuz-* "vmlinuz-$series"
	rm -r "kernel-$series" "$package"_*.deb
}

add_agent() {
	local root=$1
	install -m 755 "$here/agent.py" "$root/usr/local/bin/test-agent"
	cat >"$root/etc/systemd/system/test-agent.service" <<-UNIT
		[Unit]
		After=basic.target
		[Service]
		ExecStartPre=modprobe virtio_console
		ExecStart=/usr/local/bin/test-agent
		OOMScoreAdjust=-900
		OOMPolicy=continue
		KillMode=process
		TasksMax=infinity
		[Install]
		WantedBy=multi-user.target
	UNIT
	chroot "$root" systemctl -q enable test-agent
	chroot "$root" systemctl -q disable redis-server postgresql nginx
	# Each of these would add seconds to an emulated boot.
	chroot "$root" systemctl -q mask serial-getty@ttyS0 getty-static getty@tty1 e2scrub_reap timers.target \
		podman podman.socket podman-restart podman-auto-update systemd-logind systemd-binfmt systemd-random-seed \
		systemd-udev{d,-trigger,d-control.socket,d-kernel.socket} modprobe@ systemd-{pstore,update-utmp,modules-load} \
		sys-kernel-{debug,tracing}.mount
	chroot "$root" journalctl --update-catalog
	touch "$root"/{etc,var}/.updated
	chroot "$root" useradd -m -u 1001 user1
	chroot "$root" useradd -m -u 1002 user2
	chroot "$root" systemd-machine-id-setup
	echo guest >"$root/etc/hostname"
}

build() {
	local sources=() file
	for file in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources; do
		[ ! -s "$file" ] || sources+=("$file")
	done
	rm -rf "$out.partial"
	mkdir -p "$out.partial"
	cd "$out.partial"
	mmdebstrap --quiet --variant=essential --include="${packages[*]}" bookworm root "${sources[@]}"
	add_kernel 6.1 root
	add_kernel 6.12 root
	add_agent root
	mke2fs -q -t ext4 -d root root.img 12G
	rm -rf root
	mv "$out.partial" "$out"
}

[ -d "$out" ] || (build) >&2
echo "$out"
