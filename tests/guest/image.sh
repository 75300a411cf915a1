#!/bin/bash
# image.sh debian12|debian13|testing|arm64: builds a guest's root disk and kernels from this machine's Debian mirror,
# and prints the folder that holds them. The result is cached until this script or the agent changes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
name=$1
key=$(cat "$0" "$here/agent.py" | sha256sum | cut -c1-12)
out=${CORECATCH_CACHE:-/var/cache/corecatch-tests}/guest-$name-$key

packages=(
	systemd systemd-sysv systemd-coredump udev dbus kmod mount procps iproute2 acl zstd
	e2fsprogs xfsprogs python3 gdb redis-server default-jre-headless
	libjansson4 libacl1 libzstd1 libdw1 libseccomp2 libarchive-tools libstdc++6
)
case $name in
debian12)
	suite=bookworm architecture=amd64
	packages+=(podman crun)
	;;
debian13)
	suite=trixie architecture=amd64
	packages+=(selinux-policy-default selinux-utils policycoreutils policycoreutils-python-utils)
	;;
testing)
	suite=testing architecture=amd64
	packages+=(podman crun postgresql nginx nodejs systemd-container systemd-oomd nfs-kernel-server quota)
	;;
arm64)
	# This root is also what the cross compiler builds against.
	suite=trixie architecture=arm64
	packages=("${packages[@]/#libdw1/libdw-dev}")
	packages+=('?essential' mawk busybox-static nodejs libc6-dev libstdc++-14-dev libsystemd-dev libjansson-dev
		libacl1-dev libzstd-dev libiberty-dev libseccomp-dev libarchive-dev libfuse3-dev libcurl4-gnutls-dev)
	;;
esac

# apt_in SUITE COMMAND...: runs apt-get or apt-cache on another release, apart from this machine's own lists.
apt_in() {
	local state=$PWD/apt-$1
	local options=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$state" -c "$PWD/apt-options"
		-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o APT::Sandbox::User=root)
	if [ ! -d "$state" ]; then
		mkdir -p "$state/lists/partial"
		echo "deb [signed-by=$keyring] $mirror $1 main" >"$state/sources.list"
		apt-get -qq "${options[@]}" update
	fi
	"$2" "${options[@]}" "${@:3}"
}

# The generic kernels have the root disk's drivers as modules.
add_initramfs() {
	local label=$1 version=$2 module
	mkdir -p initramfs/{dev,root}
	cp root/usr/bin/busybox initramfs
	printf '#!/busybox sh\n' >initramfs/init
	for module in $(modprobe -d root -S "$version" --show-depends -a nvme ext4 crc32c | awk '/^insmod/ && !seen[$2]++ { print $2 }'); do
		xzcat "$module" >"initramfs/$(basename "$module" .xz)"
		echo "/busybox insmod /$(basename "$module" .xz)" >>initramfs/init
	done
	cat >>initramfs/init <<-INIT
		/busybox mount -t devtmpfs none /dev
		until /busybox mount -t ext4 /dev/nvme0n1 /root; do /busybox sleep 0.1; done
		exec /busybox switch_root /root /sbin/init
	INIT
	chmod +x initramfs/init
	(cd initramfs && find . | cpio --quiet -o -H newc) >"initrd-$label"
	rm -r initramfs
}

# add_kernel LABEL SUITE FLAVOUR: that release's current kernel.
add_kernel() {
	local label=$1 from=$2 version package
	version=$(apt_in "$from" apt-cache depends "linux-image-$3" | sed -n 's/^ *Depends: linux-image-//p')
	[ -n "$version" ] || { echo "Debian $from offers no $3 kernel" >&2; return 1; }
	# From Linux 7 on, a kernel comes in several packages.
	for package in $(apt_in "$from" apt-cache pkgnames linux- | grep -xF "linux-image-$version
linux-base-$version
linux-binary-$version
linux-modules-$version"); do
		apt_in "$from" apt-get -qq download "$package"
		dpkg -x "$package"_*.deb kernel
		rm "$package"_*.deb
	done
	mv "$(find kernel -type f -name 'vmlinuz*' -size +1M | head -n 1)" "vmlinuz-$label"
	mkdir -p root/usr/lib/modules
	mv "$(find kernel -type d -path "*/lib/modules/$version" -prune)" root/usr/lib/modules
	rm -r kernel
	# Few of the drivers are needed, and depmod would unpack every one.
	find "root/usr/lib/modules/$version/kernel" -type f -path '*/kernel/drivers/*' \
		! -regex '.*/drivers/\(virtio\|nvme\|block\|char\)/.*' -delete
	find "root/usr/lib/modules/$version/kernel" -type f -regex '.*/kernel/\(sound\|net\)/.*' \
		! -path '*/sunrpc/*' ! -name 'dns_resolver.*' -delete
	depmod -b root "$version"
	[ "$architecture" = amd64 ] || add_initramfs "$label" "$version"
}

add_kernels() {
	case $name in
	debian12)
		add_kernel 5.10 bullseye cloud-amd64
		add_kernel 6.1 bookworm cloud-amd64
		;;
	debian13)
		add_kernel 6.12 trixie cloud-amd64
		# The image with SELinux also needs a kernel that has the coredump socket.
		add_kernel testing-on-13 testing cloud-amd64
		;;
	testing) add_kernel testing testing cloud-amd64 ;;
	arm64)
		add_kernel arm64 trixie arm64
		add_kernel arm64-16k trixie arm64-16k
		;;
	esac
}

# Runs one of the guest's programs on its root. The arm64 ones are emulated, and cannot start another.
in_root() {
	if [ "$architecture" = amd64 ]; then
		chroot root "$@"
	else
		qemu-aarch64 -L root "root$1" "${@:2}"
	fi
}

# The arm64 packages are only unpacked, since their scripts cannot run here. This is what the tests miss of those.
set_up_unpacked_root() {
	cp root/usr/share/base-passwd/passwd.master root/etc/passwd
	cp root/usr/share/base-passwd/group.master root/etc/group
	cp root/usr/share/libc-bin/nsswitch.conf root/etc
	systemd-sysusers --root=root 2>/dev/null || true
	mkdir -p root/{usr/local/bin,var/log/journal,mnt,srv,opt}
	ln -s mawk root/usr/bin/awk
	ln -s which.debianutils root/usr/bin/which
	ln -s ../lib/jvm/default-java/bin/java root/usr/bin/java
	ln -s ../../../usr/lib/systemd/system/dbus.service root/etc/systemd/system/dbus.service
	in_root /usr/sbin/ldconfig -r "$PWD/root"
	PYTHONDONTWRITEBYTECODE='' in_root /usr/bin/python3 -c 'import glob, json, subprocess, tempfile, socket, struct, ctypes'
}

add_agent() {
	install -m 755 "$here/agent.py" root/usr/local/bin/test-agent
	cat >root/etc/systemd/system/test-agent.service <<-UNIT
		[Unit]
		After=basic.target
		[Service]
		ExecStartPre=modprobe -a virtio_pci virtio_console
		ExecStart=/usr/local/bin/test-agent
		OOMScoreAdjust=-900
		OOMPolicy=continue
		KillMode=process
		TasksMax=infinity
		[Install]
		WantedBy=multi-user.target
	UNIT
	systemctl -q --root=root enable test-agent
	rm -f root/etc/systemd/system/multi-user.target.wants/{redis-server,postgresql,nginx,systemd-oomd}.service
	rm -f root/etc/systemd/system/*.wants/{nfs,rpcbind,quota}*
	# Each of these would add seconds to an emulated boot.
	systemctl -q --root=root mask serial-getty@ getty-static getty@tty1 e2scrub_reap timers.target \
		podman podman.socket podman-restart podman-auto-update systemd-logind systemd-binfmt systemd-random-seed \
		systemd-udev{d,-trigger,d-control.socket,d-kernel.socket,d-varlink.socket,-load-credentials} modprobe@ \
		systemd-{pstore,update-utmp,modules-load,firstboot} sys-kernel-{debug,tracing}.mount xfs_healer_start \
		systemd-tmpfiles-setup-dev{,-early} kmod-static-nodes systemd-user-sessions dev-{hugepages,mqueue}.mount
	# So that /tmp is on the disk in every guest.
	systemctl -q --root=root mask tmp.mount
	journalctl --root=root --update-catalog
	touch root/{etc,var}/.updated
	useradd --prefix "$PWD/root" -m -u 1001 user1
	useradd --prefix "$PWD/root" -m -u 1002 user2
	tr -d - </proc/sys/kernel/random/uuid >root/etc/machine-id
	echo guest >root/etc/hostname
}

build() {
	local variant=essential contexts=root/etc/selinux/default/contexts/files/file_contexts
	keyring=/usr/share/keyrings/debian-archive-keyring.gpg
	# shellcheck disable=SC2016
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$')
	rm -rf "$out.partial"
	mkdir -p "$out.partial"
	cd "$out.partial"

	[ "$architecture" = amd64 ] || variant=extract
	# A mirror may serve an older snapshot of testing, which does for a guest. Its signature is still checked.
	echo 'Acquire::Check-Valid-Until "false"; Acquire::Languages "none";' >apt-options
	apt-config dump | grep -i '^Acquire::.*proxy' >>apt-options || true
	mmdebstrap --quiet --mode=root --variant=$variant --arch="$architecture" --skip=check/qemu --aptopt="$PWD/apt-options" \
		--dpkgopt=force-unsafe-io "${packages[@]/#/--include=}" "$suite" root "deb [signed-by=$keyring] $mirror $suite main"
	[ $variant = essential ] || set_up_unpacked_root
	add_kernels
	add_agent
	[ ! -e $contexts ] || in_root /usr/sbin/setfiles -F "${contexts#root}" /
	mke2fs -q -t ext4 -d root root.img 12G >/dev/null
	rm -rf apt-*
	[ $variant = extract ] || rm -rf root
	mv "$out.partial" "$out"
}

mkdir -p "$(dirname "$out")"
exec {lock}>"$out.lock"
flock "$lock"
[ -d "$out" ] || (build) >&2
echo "$out"
