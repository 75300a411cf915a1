"""The portable build where nothing else is, and the action for GitHub that uses it."""

import json
import os
import shutil
import subprocess

import pytest
import yaml
from deaths import build_c
from guest import arm64_options, booted
from product import CACHE, CRASHER, MIB, TOP, run, running
from roots import builder_root, inside

ACTION = TOP / "packaging/action"
PLACE = "write_through_bad_pointer"


def build_portable(folder, *options):
    run(TOP / "packaging/build-portable.sh", folder, *options, timeout=900)
    (archive,) = folder.iterdir()
    assert archive.stat().st_size <= 6 * MIB
    return archive


@pytest.fixture(scope="module")
def archive(shared):
    return build_portable(shared / "portable")


@pytest.fixture
def work(archive, scratch):
    """A folder with the unpacked archive under an odd name."""
    (scratch / "work/any where").mkdir(parents=True)
    run("tar", "-C", scratch / "work/any where", "-xf", archive)
    return scratch / "work"


def check_the_verbs(wrapper, work):
    """work has the programs deaths and hangs. Gives the command, and a bundle's path."""
    corecatch = [*wrapper, "/mnt/any where/bin/corecatch"]
    done = run(*corecatch, "run", "--output=/mnt/out", "--", "/mnt/deaths", "assert", check=False)
    assert "Where: check_level at " in done.stderr
    (bundle,) = (f"/mnt/out/{path.name}" for path in work.glob("out/*.tar.zst"))
    assert "Where: check_level at " in run(*corecatch, "info", bundle).stdout
    assert "check_level" in run(*corecatch, "report", bundle).stdout

    with running(*wrapper, "/mnt/hangs", "deadlock", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        beside = ["nsenter", "--target", process.pid, "--mount", "--root", "--setuid=1001", "--setgid=1001"]
        assert "A deadlock" in run(*beside, corecatch[-1], "snapshot", process.pid).stdout
    return corecatch, bundle


def test_an_empty_root(work, scratch):
    build_c(work / "deaths", "-g", "-static", compiler="musl-gcc")
    build_c(work / "hangs", "-g", "-static", source="hangs.c")
    (scratch / "root").mkdir(mode=0o755)
    corecatch, bundle = check_the_verbs(inside(scratch / "root", work), work)
    assert "gdb cannot be run" in run(*corecatch, "debug", bundle, check=False).stderr


@pytest.mark.long
def test_debian_11(work):
    wrapper = inside(builder_root("bullseye", "gdb", "zstd"), work)
    for name in ("deaths", "hangs"):
        shutil.copy(TOP / f"tests/programs/deaths/{name}.c", work)
        run(*wrapper, "gcc", "-g", "-pthread", "-D_GNU_SOURCE", "-o", f"/mnt/{name}", f"/mnt/{name}.c")
    corecatch, bundle = check_the_verbs(wrapper, work)
    assert " check_level (" in run(*corecatch, "debug", bundle, "--", "-batch", "-ex", "bt").stdout


@pytest.mark.long
@pytest.mark.parametrize("system", ["5.10", "arm64-16k"])
def test_the_oldest_kernel_and_arm64(archive, scratch, system):
    if system.startswith("arm64"):
        arm64_options()
        archive = build_portable(scratch / "arm64", "--cross-file", TOP / "build-arm64/cross.ini")
        assert archive.name.endswith("-linux-arm64.tar.gz")
    with booted(system) as guest:
        guest.install_programs()
        guest.write("/tmp/archive.tar.gz", archive.read_bytes())
        script = """cd $(mktemp -d); tar -xf /tmp/archive.tar.gz; bin/corecatch run --output=out -- crasher 2>&1 || true
            bin/corecatch debug out/*.tar.zst -- -batch -ex bt
            crasher how=pause >/dev/null & sleep 2; bin/corecatch snapshot $!; kill $!"""
        shown = guest.run("setpriv --reuid=1001 --regid=1001 --clear-groups bash -e", script.encode())
    assert f"Where: {PLACE} at " in shown
    assert f" {PLACE} (" in shown
    assert "Snapshot: crasher" in shown


def test_it_names_what_it_leaves_out(work):
    corecatch = work / "any where/bin/corecatch"
    for verb in ("register", "doctor", "selftest"):
        done = run(corecatch, verb, check=False)
        assert done.returncode == 1
        assert f"{verb} needs the handler and the daemon, which this build leaves out" in done.stderr
    assert "built without libcurl" in run(corecatch, "--version").stdout


def test_the_boundary_stays(work, store, core):
    """Root's readers become another user, under a filter, as in any other build."""
    store.handle(core)
    log = work / "calls"
    corecatch = [work / "any where/bin/corecatch", store.option]
    run("strace", "-f", "-o", log, "-e", "execve,setresuid,seccomp", *corecatch, "export", "-o", work / "bundle")
    calls = [line.split(maxsplit=1) for line in log.read_text().splitlines()]
    readers = {
        pid: call.split('"')[1].split("/")[-1]
        for pid, call in calls
        if call.startswith("execve(") and "libexec" in call
    }
    assert set(readers.values()) == {"corecatch-reader", "corecatch-tracer", "corecatch-packer"}
    for name in ("setresuid(", "seccomp("):
        assert {pid for pid, call in calls if call.startswith(name)} >= set(readers)


class Job:
    """Runs the action's own steps as GitHub would. Of the actions that it uses, it only notes the inputs."""

    def __init__(self, folder, **inputs):
        self.action = yaml.safe_load((ACTION / "action.yml").read_text())
        self.folder, self.used, self.status, self.log = folder, {}, 0, ""
        inputs = {name: each.get("default") for name, each in self.action["inputs"].items()} | inputs
        self.values = {f"inputs.{name}": str(value) for name, value in inputs.items()} | {"runner.temp": str(folder)}
        for step in self.action["runs"]["steps"]:
            if self.status == 0 or step.get("if", "").startswith("always()"):
                self.take(step)
        self.summary = (folder / "summary").read_text()

    def expand(self, texts):
        for name, value in self.values.items():
            texts = {key: text.replace(f"${{{{ {name} }}}}", value) for key, text in texts.items()}
        return texts

    def take(self, step):
        if "uses" in step:
            self.used[step["uses"].split("@")[0]] = self.expand(step["with"])
            return
        output = self.folder / "output"
        output.write_text("")
        variables = {"RUNNER_TEMP": self.folder, "GITHUB_ACTION_PATH": ACTION, "GITHUB_OUTPUT": output}
        variables |= {"GITHUB_STEP_SUMMARY": self.folder / "summary"} | self.expand(step.get("env", {}))
        done = run("bash", "-eo", "pipefail", "-c", step["run"], env=os.environ | variables, check=False, timeout=900)
        self.status, self.log = self.status or done.returncode, self.log + done.stdout + done.stderr
        for line in output.read_text().splitlines():
            name, value = line.split("=", 1)
            self.values[f"steps.{step['id']}.outputs.{name}"] = value


def test_the_action_uploads_a_crash_and_writes_the_summary(archive, scratch):
    command = f'echo "it\'s $((6 * 7))"\n{CRASHER} || true\n{CRASHER} || true'
    job = Job(scratch, run=command, archive=archive, options="--timeout=5min --fail-on-crash")
    assert job.status == 1, job.log
    assert "it's 42" in job.log
    assert f"{PLACE} at " in job.summary
    assert '"count": 2' in job.summary
    (bundle,) = run("bash", "-c", f"ls {job.used['actions/upload-artifact']['path']}").stdout.split()
    assert json.loads(run(scratch / "corecatch/bin/corecatch", "info", "--json", bundle).stdout)["redacted"]


def test_the_action_takes_the_cached_build_and_keeps_a_commands_status(archive, scratch):
    shutil.copytree(archive.parent, scratch / "corecatch-archive")
    job = Job(scratch, run="exit 7")
    assert job.used["actions/cache"]["path"] == f"{scratch}/corecatch-archive"
    assert (job.status, job.summary) == (7, "")


@pytest.mark.long
def test_the_action_builds_corecatch_when_nothing_is_cached(scratch):
    assert PLACE in Job(scratch, run=str(CRASHER)).summary
    assert list(scratch.glob("corecatch-archive/*.tar.gz"))


@pytest.mark.skipif(not (CACHE / "actionlint").exists(), reason="actionlint is not installed")
def test_actionlint(scratch):
    """It checks an action's metadata through a workflow that uses it, and its steps only as those of a workflow."""
    run("git", "init", "-q", scratch)
    shutil.copytree(ACTION, scratch / "action")
    action = yaml.safe_load((ACTION / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    steps = [
        {"uses": "./action", "with": {"run": "make check", "options": "--timeout=20min"}},
        *action["runs"]["steps"],
    ]
    workflow = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"test": {"runs-on": "ubuntu-latest", "steps": steps}},
    }
    (scratch / ".github/workflows").mkdir(parents=True)
    (scratch / ".github/workflows/test.yml").write_text(yaml.safe_dump(workflow))
    assert run(CACHE / "actionlint/bin/actionlint", cwd=scratch).stdout == ""
