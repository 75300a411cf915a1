"""The manifests before a real API server, and the DaemonSet's own command in a real privileged container."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from chart import CHART, HELM, render
from guest import KNOBS, booted
from helpers import STATIC_HANDLER
from product import CACHE, TOP, free_port, run, running, wait_for

MANIFESTS = TOP / "packaging/kubernetes"
READ_ONLY_OPT = TOP / "packaging/kubernetes-read-only-opt"
KUBERNETES = CACHE / "kubernetes/bin"
APT_SOURCES = [Path("/etc/apt/sources.list"), Path("/etc/apt/sources.list.d/debian.sources")]


# GKE admits a pod of the highest priorities only where a quota names them.
CRITICAL = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
QUOTAS = {"limitedResources": [{"resource": "pods", "matchScopes": [CRITICAL]}]}
VERSION = {"apiVersion": "apiserver.config.k8s.io/v1"}
AS_ON_GKE = VERSION | {
    "kind": "AdmissionConfiguration",
    "plugins": [{"name": "ResourceQuota", "configuration": VERSION | {"kind": "ResourceQuotaConfiguration"} | QUOTAS}],
}


def test_the_nodes_handler_needs_no_libraries():
    for program in STATIC_HANDLER.parent.glob("*-static"):
        assert "There is no dynamic section" in run("readelf", "-d", program).stdout


def test_the_nodes_handler_needs_only_the_static_reader_and_storer(store, core, scratch):
    for name in ("reader", "storer"):
        shutil.copy(STATIC_HANDLER.with_name(f"corecatch-{name}-static"), scratch)
    handler = shutil.copy(STATIC_HANDLER, scratch / "corecatch-handler")
    run(handler, store.option, input=core.path.read_bytes(), text=False)
    record = store.only_record()
    assert (record["outcome"], record["pid"], record.get("reader_error")) == ("complete", core.pid, None)


@pytest.mark.long
@pytest.mark.skipif(not KUBERNETES.exists(), reason="Kubernetes is not installed")
def test_an_api_server_accepts_the_manifests(scratch):
    client, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    run("openssl", "genrsa", "-out", scratch / "key", "2048")
    (scratch / "tokens").write_text("token,admin,1,system:masters\n")
    etcd = [f"--data-dir={scratch}/etcd", f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]
    etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"]
    server = [f"--etcd-servers={client}", "--bind-address=127.0.0.1", f"--secure-port={port}", f"--cert-dir={scratch}"]
    server += ["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--allow-privileged"]
    server += [f"--service-account-{name}-file={scratch}/key" for name in ("key", "signing-key")]
    server += ["--service-account-issuer=test", f"--token-auth-file={scratch}/tokens"]
    (scratch / "admission").write_text(json.dumps(AS_ON_GKE))
    server += [f"--admission-control-config-file={scratch}/admission", "--disable-admission-plugins=ServiceAccount"]
    kubectl = [KUBERNETES / "kubectl", f"--server=https://127.0.0.1:{port}", "--token=token"]
    kubectl += ["--insecure-skip-tls-verify", f"--cache-dir={scratch}/cache", "--kubeconfig=/dev/null"]

    with (
        running(CACHE / "etcd/usr/bin/etcd", *etcd, stderr=subprocess.DEVNULL),
        running(KUBERNETES / "kube-apiserver", *server, stderr=subprocess.DEVNULL),
    ):
        wait_for(lambda: run(*kubectl, "get", "--raw=/readyz", check=False).returncode == 0, 240, 1)
        applied = run(*kubectl, "apply", "--validate=strict", "--warnings-as-errors", "-k", MANIFESTS)
        assert applied.stdout.count(" created") == 4
        pod = json.loads(run(*kubectl, "get", "-n", "corecatch", "daemonset/corecatch", "-o", "json").stdout)
        for variant in (READ_ONLY_OPT, TOP / "packaging/kubernetes-gke"):
            applied = run(*kubectl, "apply", "--validate=strict", "--warnings-as-errors", "-k", variant)
            assert "daemonset.apps/corecatch configured" in applied.stdout

        spec = pod["spec"]["template"]["spec"]
        # The controllers do not run, so the test fills in the quota's status and makes the pod.
        status = json.dumps({"status": {"hard": {"pods": "1M"}, "used": {"pods": "0"}}})
        run(*kubectl, "patch", "-n", "corecatch", "quota/corecatch", "--subresource=status", "-p", status)
        one = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": spec})
        assert "insufficient quota" in run(*kubectl, "create", "-n", "default", "-f-", input=one, check=False).stderr
        wait_for(lambda: run(*kubectl, "create", "-n", "corecatch", "-f-", input=one, check=False).returncode == 0)

        helm = [HELM, f"--kube-apiserver=https://127.0.0.1:{port}", "--kube-token=token", "--namespace=by-helm"]
        helm += ["--kube-insecure-skip-tls-verify", "--kubeconfig=/dev/null"]
        run(*helm, "install", "--create-namespace", "corecatch", CHART)
        values = "sentry.secret=sentry,upload.to=cores:bucket,metrics.textfileDirectory=/var/lib/node"
        run(*helm, "upgrade", "corecatch", CHART, "--set", values)
        assert "/etc/corecatch-sentry" in run(*kubectl, "get", "-n", "by-helm", "daemonsets", "-o", "json").stdout
        run(*helm, "uninstall", "corecatch")
    assert (
        pod["spec"]["template"]["spec"]["containers"][0]["image"]
        == "localhost/corecatch:" + yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    )
    assert pod["spec"]["template"]["spec"]["priorityClassName"] == "system-node-critical"


def podman_arguments(manifests=MANIFESTS, root="/image"):
    """What a kubelet would make of the DaemonSet. Gives the folders that it needs too."""
    objects = yaml.safe_load_all(run(KUBERNETES / "kubectl", "kustomize", manifests).stdout)
    (pod,) = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "DaemonSet")
    (container,) = pod["containers"]
    sources = {each["name"]: each.get("hostPath", {}).get("path", f"/srv/{each['name']}") for each in pod["volumes"]}
    words = ["--privileged"] * container["securityContext"]["privileged"] + ["--pid=host"] * pod["hostPID"]
    words += [f"-e {each['name']}={each['value']}" for each in container["env"]]
    for mount in container["volumeMounts"]:
        words.append(f"-v {sources[mount['name']]}:{mount['mountPath']}{':ro' * mount.get('readOnly', False)}")
    return " ".join([*words, f"--rootfs {root}", *container["command"]]), " ".join(sources.values())


def make_image(guest):
    """A small image, of the guest's own files, which is quick to import. corecatch is in the image alone."""
    guest.install_programs()
    guest.copy_in(STATIC_HANDLER.parents[2], "/srv/image", "usr/bin", "usr/libexec")
    guest.write("/srv/config/corecatch.conf", (MANIFESTS / "corecatch.conf").read_text())
    guest.run(
        f"""modprobe overlay; mkdir -p {podman_arguments()[1]}; cd /srv/image; cp /usr/local/bin/crasher app
        tools=$(which sh install sync mv dirname nsenter cat sleep rm); cp -L --parents $tools .; ln -s usr/bin bin
        cp -L --parents $(ldd $tools usr/bin/corecatch usr/libexec/* | grep -o '/lib[^ ]*[.]so[^ ]*' | sort -u) .
        mkdir etc; ln -s /etc/corecatch-node/corecatch.conf etc/corecatch.conf"""
    )


def start_pod(guest, manifests=MANIFESTS):
    """Runs the small image, and gives the pod's log once it has tried every way."""
    arguments, folders = podman_arguments(manifests, "/srv/image")
    guest.run(f"mkdir -p {folders}; podman run -d --rm --name node --network=none {arguments}")
    guest.wait("pgrep -P $(pgrep -ox corecatch-node) -x sleep && pgrep -x corecatchd && ! pgrep -x corecatch", 300)
    return guest.run("podman logs node 2>&1")


@pytest.mark.long
@pytest.mark.skipif(not KUBERNETES.exists(), reason="Kubernetes is not installed")
def test_nodes_that_resist():
    with booted() as guest:
        make_image(guest)
        before = guest.run(KNOBS)

        def check(log, pattern):
            assert f"Registered {pattern}" in log
            guest.run("crasher heap=8M || true")
            guest.wait("podman logs node | grep -q write_through_bad_pointer")
            record = json.loads(guest.run("podman exec node corecatch info --json"))
            assert (record["outcome"], record["method"], record["hostname"]) == ("complete", "direct", "guest"), record
            assert guest.run(f"podman stop -t 120 node >/dev/null; {KNOBS}") == before
            guest.run("rm /var/lib/corecatch/crashes/*")

        guest.run("mount --bind -o ro /opt /opt")
        check(start_pod(guest, READ_ONLY_OPT), "|/var/lib/corecatch-bin/corecatch-handler ")

        # The kernel may not run a program from the node's folder.
        guest.run("mount -t tmpfs -o noexec none /opt")
        check(start_pod(guest), "@@/run/corecatch/socket")


@pytest.mark.long
@pytest.mark.skipif(not KUBERNETES.exists(), reason="Kubernetes is not installed")
def test_a_node_whose_files_the_kernel_cannot_see_gets_its_pattern_back():
    """So it is when the node is itself a container. This kernel has no socket to fall back on."""
    with booted("6.1") as guest:
        make_image(guest)
        guest.write("/srv/config/corecatch.conf", "MetricsFile=/var/lib/corecatch/metrics.prom\nKeepFree=100M\n")
        before = guest.run(KNOBS)
        arguments, folders = podman_arguments(root="/srv/image")
        arguments = arguments.replace("-v /opt/corecatch:", "-v /srv/inner:")
        guest.run(f"mkdir -p {folders} /srv/inner; podman run -d --rm --name node --network=none {arguments}")
        guest.wait("grep -qs 'The kernel could not start' /run/corecatch/failure", 300)
        guest.wait("grep -q '^corecatch_registered 0' /var/lib/corecatch/metrics.prom")
        log = guest.run("podman logs node 2>&1")
        assert "core_pattern was given back" in log
        assert "Registered" not in log
        assert guest.run(KNOBS) == before


def build_containerfile(scratch):
    """On a Debian base made from this machine's apt sources, so that no registry is needed. Gives a disk with it."""
    sources = [path for path in APT_SOURCES if path.exists() and path.stat().st_size]
    run("mmdebstrap", "--quiet", "--variant=minbase", "bookworm", scratch / "base.tar", *sources, timeout=1200)
    buildah = ["buildah", f"--root={scratch}/images", f"--runroot={scratch}/run", "--storage-driver=vfs"]
    base = run(*buildah, "from", "scratch").stdout.strip()
    run(*buildah, "add", base, scratch / "base.tar", "/")
    run(*buildah, "commit", base, "localhost/base")
    options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base", "-t", "localhost/corecatch"]
    run(*buildah, "build", *options, "-f", MANIFESTS / "Containerfile", TOP, timeout=1800)

    container = run(*buildah, "from", "--pull-never", "localhost/corecatch").stdout.strip()
    run("mke2fs", "-q", "-t", "ext4", "-d", run(*buildah, "mount", container).stdout.strip(), scratch / "disk", "1G")
    return scratch / "disk"


@pytest.mark.long
@pytest.mark.skipif(not KUBERNETES.exists(), reason="Kubernetes is not installed")
def test_the_daemonsets_command_in_the_containerfiles_image(scratch):
    arguments, folders = podman_arguments()
    with booted(disks=[build_containerfile(scratch)]) as guest:
        guest.install_programs()
        guest.write("/srv/config/corecatch.conf", (MANIFESTS / "corecatch.conf").read_text())
        guest.run(f"modprobe -a virtio_blk overlay; mkdir -p /image {folders}; mount /dev/vda /image")
        before = guest.run(KNOBS)
        start = f"podman run -d --rm --name node --network=none {arguments}"
        guest.run(start)
        guest.wait("podman logs node | grep -q Registered")
        assert guest.run(KNOBS).startswith("|/opt/corecatch/corecatch-handler ")

        guest.run("crasher heap=8M || true")
        guest.wait("podman logs node | grep -q write_through_bad_pointer")
        (record,) = json.loads(guest.run("podman exec node corecatch list --json"))
        assert (record["outcome"], record["method"]) == ("complete", "direct"), record
        assert guest.journal(f"CORECATCH_ID={record['id']}")
        assert "rclone v" in guest.run("podman exec node rclone version")
        assert "of no use alone" in guest.run("podman exec node /usr/libexec/corecatch-courier 2>&1 || true")

        # A pod that is killed leaves the handler at work, and its successor replaces the file by rename.
        inode = "stat -c %i /opt/corecatch/corecatch-handler"
        old = guest.run(f"podman rm -f -t 0 node >/dev/null; crasher >/dev/null || true; {inode}")
        guest.run(start)
        guest.wait("podman logs node | grep -q write_through_bad_pointer")
        assert guest.run(inode) != old
        assert guest.run(f"podman stop -t 120 node >/dev/null; {KNOBS}") == before


IMAGE = "localhost/corecatch:latest"
CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "crun", SystemdCgroup = true }}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": "/srv/pods",
    "cgroupDriver": "systemd",
    "enableServer": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}


def static_pod(guest, name, spec):
    """Without an API server there are no ConfigMaps or priority classes, and the guest has no network plugin."""
    for volume in spec.get("volumes", []):
        if volume.pop("configMap", None) or volume.pop("secret", None):
            volume["hostPath"] = {"path": f"/srv/{volume['name']}"}
    spec.pop("priorityClassName", None)
    spec["containers"][0] |= {"image": IMAGE, "imagePullPolicy": "Never"}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "shop"}}
    guest.write(f"/srv/pods/{name}.json", json.dumps(pod | {"spec": spec | {"hostNetwork": True}}))


@pytest.mark.long
@pytest.mark.skipif(not KUBERNETES.exists(), reason="Kubernetes is not installed")
def test_under_a_real_kubelet():
    with booted("6.1") as guest:
        make_image(guest)
        changes = """--change 'CMD ["/app", "how=pause"]' --change ENV=PATH=/usr/bin"""
        guest.run(f"tar -C /srv/image -c . | podman import -q {changes} - corecatch")
        guest.copy_in(CACHE / "containerd/usr/bin", "/usr/bin", "containerd", "containerd-shim-runc-v2", "ctr")
        guest.copy_in(KUBERNETES, "/usr/bin", "kubelet")
        guest.write("/etc/containerd/config.toml", CONTAINERD)
        guest.write("/srv/kubelet.json", json.dumps(KUBELET))
        chart = render(sentry={"secret": "sentry"}, metrics={"textfileDirectory": "/srv/metrics"})
        guest.write("/srv/config/corecatch.conf", chart["ConfigMap"]["data"]["corecatch.conf"])
        guest.write("/srv/sentry/dsn", "http://key@127.0.0.1:9/1\n")
        static_pod(guest, "corecatch", chart["DaemonSet"]["spec"]["template"]["spec"])
        before = guest.run(KNOBS)
        guest.run(
            """systemd-run -q -u containerd containerd; podman save -q -o /srv/image.tar corecatch
            until ctr -n k8s.io images import /srv/image.tar; do sleep 1; done
            systemd-run -q -u kubelet kubelet --config=/srv/kubelet.json"""
        )
        guest.wait("grep -qs Registered /var/log/pods/*/corecatch/*.log || ! systemctl -q is-active kubelet", 400)
        assert "corecatch" in guest.run(KNOBS), guest.run("journalctl -n 20 -u kubelet")

        container = {"name": "till", "command": ["/app", "heap=8M"]}
        static_pod(guest, "db", {"restartPolicy": "Never", "containers": [container]})
        guest.wait("grep -qs write_through_bad_pointer /var/log/pods/*/corecatch/*.log", 400)
        record = json.loads(guest.run("cat /var/lib/corecatch/crashes/*-app-*.json"))
        names = [record[key] for key in ("outcome", "runtime", "namespace", "pod", "container")]
        assert names == ["complete", "containerd", "shop", "db-guest", "till"]
        guest.wait("grep -qs '^corecatch_events_pending 1' /srv/metrics/corecatch.prom")
        assert guest.run("stat -c %a /run/corecatch/conf.d/sentry.conf") == "600\n"

        guest.run("systemd-run -q --wait -p MemoryMax=16M -p MemorySwapMax=0 crasher heap=1G name=hog || true")
        guest.wait("ls /var/lib/corecatch/crashes/*-hog-*.json")
        assert json.loads(guest.run("cat /var/lib/corecatch/crashes/*-hog-*.json"))["hostname"] == "guest"

        guest.run("rm /srv/pods/corecatch.json")
        guest.wait("! test -e /run/corecatch/saved && ! test -e /run/corecatch/conf.d/sentry.conf")
        assert guest.run(KNOBS) == before
