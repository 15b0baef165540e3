"""Installing on a host that has no checkout, compiler or network."""

import subprocess
import tarfile

import pytest

from harness.program import CHECKOUT, wait_for

pytestmark = pytest.mark.lab


def check_the_main_job(lab, program):
    lab.run("command -v cc gcc clang", status=1)
    lab.start(["spin"], cpus=[lab.cpu])
    lab.web.pin([lab.cpu])
    lab.web.start(["spin"])
    recording = lab.record(seconds=2, program=program)
    report = [program, "report", recording.lab_path, "--view", "steal", "--victim", "web-01"]
    worst = max(lab.run([*report, "--format", "json"]).rows, key=lambda row: row["wait_ns"])
    assert (worst["cause"], worst["culprit"]) == ("host", "ssh.service")


@pytest.fixture(scope="module")
def installed(lab):
    listing = subprocess.check_output([CHECKOUT / "dev", "package"], text=True).split()
    packages = [CHECKOUT / word for word in listing if word.endswith(".deb")]
    assert [path.name.split("_")[0] for path in sorted(packages)] == ["virtprof-guest", "virtprof"]
    lab.install(packages)
    lab.undo.append(lambda: lab.run("dpkg --purge virtprof virtprof-guest"))
    lab.run(["dpkg", "-i", *(f"{lab.folder}/build/{path.name}" for path in packages)])


def test_the_packaged_program_does_the_main_job(lab, installed):
    check_the_main_job(lab, "/usr/bin/virtprof")


def test_the_hardened_unit_still_sees_who_steals_from_whom(lab, installed):
    fetch = "busybox wget -qO- http://127.0.0.1:9762/metrics"
    lab.undo.append(lambda: lab.run("systemctl stop virtprof; rm -rf /var/lib/virtprof"))
    lab.run("systemctl start virtprof")
    for guest in lab.web, lab.db:
        guest.pin([lab.cpu])
        guest.start(["spin"])

    def blames_db():
        lab.run("systemctl is-active virtprof || { journalctl -u virtprof; false; }")
        lines = lab.run(fetch, status=None).stdout.splitlines()
        return any('victim="web-01"' in line and 'culprit="db-02"' in line for line in lines)

    wait_for(blames_db, "the metrics to blame db-02", pause=1)
    profile = fetch.replace("metrics", "debug/pprof/profile?seconds=1") + " >/dev/null"
    lab.run(profile)
    assert "403" in lab.run(f"setpriv --reuid=65534 {profile}", status=1).stderr
    journal = lab.run(
        "journalctl -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID virtprof)"
    ).stdout
    assert "Serving on" in journal
    assert "not permitted" not in journal and "denied" not in journal, journal


def test_the_packaged_helper_runs(lab, installed):
    assert "steal" in lab.run("/usr/bin/virtprof-guest 1 1").stdout.lower()


@pytest.mark.extended
def test_an_install_from_a_clone_outlives_the_clone(lab, tmp_path):
    script = """git clone -q "$0" clone && cmake -S clone -B clone/build
        cmake --build clone/build -j "$(nproc)" && DESTDIR=$PWD/root cmake --install clone/build
        rm -rf clone && tar -C root/usr/local -cf installed.tar ."""
    subprocess.run(["sh", "-ec", script, CHECKOUT.as_uri()], cwd=tmp_path, check=True)
    with tarfile.open(tmp_path / "installed.tar") as archive:
        files = [member.name for member in archive if member.isfile()]
    lab.undo.append(lambda: lab.run(["env", "-C", "/usr/local", "rm", "-f", *files]))
    lab.run("tar -xm -C /usr/local", input=(tmp_path / "installed.tar").read_bytes())
    check_the_main_job(lab, "/usr/local/bin/virtprof")
