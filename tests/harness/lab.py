"""Stages libvirt guests and Docker containers in the lab's host, and records them."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from harness.console import Console
from harness.lab_truth import LabTruth
from harness.machine import FOLDER, JOBS, Machine, cpu_list, numbers, script
from harness.program import BUILD, CHECKOUT, PATIENCE, VIRTPROF, WORKLOADS, wait_for
from harness.recording import Recording

STATES = Path("/run/virtprof-lab")
VARIANT = os.environ.get("VIRTPROF_LAB", "default")
PERIOD_US = 100_000
SVM_TYPES = "/sys/kernel/btf/kvm_amd"
# It exists while tests run. If it is there at the start, the last run was cut short.
IN_USE = "/run/lab-in-use"
END_JOBS = f"for job in {JOBS}/*.pid; do kill -KILL -- -$(cat $job); done; rm -rf {JOBS}"


def programs_in(command):
    """Those of the build that a command names."""
    words = set(re.findall(r"[\w.-]+", script(command)))
    built = [*WORKLOADS.glob("*"), *BUILD.glob("virtprof-guest")]
    return sorted(path for path in built if path.name in words and path.is_file())


def cgroup_of(machine, pid):
    """Its folder in the hierarchy that has the cpu controller."""
    lines = [line.split(":", 2) for line in machine.read(f"/proc/{pid}/cgroup").splitlines()]
    paths = {controllers: path for _, controllers, path in lines}
    if "cpu,cpuacct" in paths:
        return "/sys/fs/cgroup/cpu" + paths["cpu,cpuacct"]
    return "/sys/fs/cgroup" + paths[""]


class Guest(Machine):
    """A libvirt domain. Its root is read-only, but for /tmp, /run and /srv; /dev/vdb is scratch."""

    def __init__(self, lab, name):
        super().__init__(name, lab.ssh_config, lab.undo)
        self._lab = lab
        number = int(name[-2:])
        self.address = f"192.168.122.{10 + number}"
        self.cid = 100 + number

    def run(self, command, **options):
        self.install(programs_in(command))
        return super().run(command, **options)

    def await_boot(self):
        """For a boot that the test has asked for. Any other is a fault."""
        self._lab.consoles[self.name].boots_due += 1
        self.disconnect()
        wait_for(self.answers, f"{self.name} to answer", patience=2 * PATIENCE, pause=1)

    @cached_property
    def _status(self):
        return self._lab.read(f"/run/libvirt/qemu/{self.name}.xml")

    @property
    def pid(self):
        return int(re.search(r"<domstatus [^>]*pid='(\d+)'", self._status)[1])

    @property
    def tids(self):
        """Of its vCPUs, in order, as libvirt has them."""
        return [int(tid) for tid in re.findall(r"<vcpu id='\d+' pid='(\d+)'", self._status)]

    @property
    def tap(self):
        return re.search(r"<target dev='(vnet\d+)'", self._status)[1]

    @property
    def channel(self):
        """The host's end of the virtio-serial port org.virtprof.0."""
        return re.search(r"path='([^']*/org\.virtprof\.0)'", self._status)[1]

    @cached_property
    def cgroup(self):
        """That of its first vCPU, where libvirt puts the quota."""
        return cgroup_of(self._lab, self.tids[0])

    def kvm_counters(self, *names):
        """KVM's own, over all its vCPUs."""
        files = " ".join(f"/sys/kernel/debug/kvm/{self.pid}-*/{name}" for name in names)
        return [int(word) for word in self._lab.run(f"cat {files}").stdout.split()]

    def _pin(self, cpus):
        pins = [f"vcpupin {self.name} {i} {cpu_list(cpus)} --live" for i in range(len(self.tids))]
        self._lab.virsh(";".join(pins))

    def pin(self, cpus):
        """Each of its vCPUs, to these CPUs of the host."""
        self.undo.append(lambda: self._pin(self._lab.cpus))
        self._pin(cpus)

    def _set_quota(self, quota_us):
        self._lab.virsh(
            f"schedinfo {self.name} --live vcpu_period={PERIOD_US} vcpu_quota={quota_us}"
        )

    def limit(self, cpus):
        """Each of its vCPUs, to this fraction of a CPU."""
        self.undo.append(lambda: self._set_quota(-1))
        self._set_quota(round(cpus * PERIOD_US))

    def pause(self):
        self.undo.append(lambda: self._lab.run(f"virsh resume {self.name}", status=None))
        self._lab.virsh(f"suspend {self.name}")

    def reset(self):
        self._pin(self._lab.cpus)
        self._set_quota(-1)
        self.run(END_JOBS, status=None)


class Container:
    def __init__(self, lab, name, arguments):
        self.name = name
        self._lab = lab
        self._is_stopped = False
        lab.undo.append(self.stop)
        self.id, pid = lab.run(
            f"""docker run --detach --label staged --name {name} {script(arguments)} &&
            docker inspect -f '{{{{.State.Pid}}}}' {name}"""
        ).stdout.split()
        self.pid = int(pid)
        self.tids = [self.pid]
        self.cgroup = cgroup_of(lab, self.pid)

    def stop(self):
        """Removes it, and its files."""
        if not self._is_stopped:
            self._is_stopped = True
            self._lab.run(["docker", "rm", "--force", self.name])


class Lab(Machine):
    """The lab's host. Tests pin their tenants to `cpu`; virtprof keeps to the other."""

    cpus, cpu, other_cpus = [0, 1], 1, [0]
    folder = FOLDER

    def __init__(self, local_folder):
        self.variant = VARIANT
        self._state = STATES / self.variant
        self._local_folder = local_folder
        self.ssh_config = self._state / "ssh_config"
        super().__init__("host", self.ssh_config, undo=[])

    def _control(self, command):
        line = [CHECKOUT / "dev", "lab", "--variant", self.variant, command]
        return subprocess.run(line, stdin=subprocess.DEVNULL).returncode == 0

    def __enter__(self):
        self._is_ours = not self._control("status")
        self._enter(is_fresh=self._is_ours)
        return self

    def _enter(self, is_fresh):
        assert self._control("up"), "the lab did not boot"
        self.is_spoilt = False
        self.consoles = {
            "host": Console(self._state / "console.log"),
            "web-01": Console(self._state / "web-01.log"),
            "db-02": Console(self._state / "db-02.log"),
            "spare-03": Console(self._state / "spare-03.log", boots_due=0),
        }
        if not is_fresh:
            for console in self.consoles.values():
                console.pass_over()
        self.web, self.db = Guest(self, "web-01"), Guest(self, "db-02")
        self.install([VIRTPROF, *BUILD.glob("virtprof-guest"), *WORKLOADS.glob("*")])
        if self.run(f"mkdir {IN_USE}", status=None).status:
            self._reset()

    def __exit__(self, *_):
        if self._is_ours:
            self._control("down")
        else:
            self.renew_if_spoilt()
            self.put_back()
            self.run(f"rm -rf {IN_USE} /tmp/staged-{os.getpid()}-*")

    def _reset(self):
        self.run(
            f"""{END_JOBS}; systemctl kill --kill-whom=main -s CONT libvirtd docker
            docker ps -aq -f label=staged | xargs -r docker rm -f
            virsh 'destroy spare-03; resume web-01; resume db-02'""",
            status=None,
        )
        self._set_disk_limit(0)
        self.web.reset()
        self.db.reset()

    def put_back(self, depth=0):
        """Undoes what was staged, until only DEPTH things remain."""
        while len(self.undo) > depth:
            self.undo.pop()()

    @contextmanager
    def scene(self):
        """What is staged inside is undone at its end. Every test is a scene, and every module."""
        depth = len(self.undo)
        try:
            yield
        finally:
            self.put_back(depth)

    def find_faults(self):
        """What the consoles have shown since the last look."""
        return list(filter(None, map(Console.find_fault, self.consoles.values())))

    def check(self, asks=False):
        """Fails on any kernel's fault. A machine that hangs in silence is found only by asking."""
        if self.is_spoilt:
            return
        machines = [self, self.web, self.db] if asks else []
        dead = next((machine for machine in machines if not machine.answers()), None)
        faults = [*([f"{dead.name} does not answer"] if dead else []), *self.find_faults()]
        self.is_spoilt = bool(faults)
        assert not faults, "\n".join([*faults, f"The logs are kept in {self._keep_logs()}"])

    def _keep_logs(self):
        folder = Path(tempfile.mkdtemp(prefix=f"virtprof-lab-{self.variant}-"))
        for log in self._state.glob("*.log"):
            shutil.copy(log, folder)
        with suppress(subprocess.TimeoutExpired):
            logs = self.run("tail -n 40 /var/log/libvirt/qemu/*.log", status=None, timeout=20)
            (folder / "libvirt.log").write_bytes(logs.raw)
        return folder

    def renew_if_spoilt(self):
        if self.is_spoilt:
            self.undo.clear()
            self._control("down")
            self.disconnect()
            self._enter(is_fresh=True)

    def virsh(self, commands):
        return self.run(["virsh", "-q", commands]).stdout

    def new_path(self, suffix):
        return f"/tmp/staged-{os.getpid()}-{next(numbers)}.{suffix}"

    def fetch(self, path):
        local = self._local_folder / Path(path).name
        local.write_bytes(self.run(["cat", path]).raw)
        return local

    def spare_guest(self, vcpus=1, memory_mib=512, boot_options=""):
        """Boots spare-03, for a test that would spoil a shared guest."""
        guest = Guest(self, "spare-03")
        self.undo.append(lambda: self.run("virsh destroy spare-03", status=None))
        settings = [f"VCPUS={vcpus}", f"MEMORY_MIB={memory_mib}", f"OPTIONS={boot_options}"]
        self.run(["env", *settings, "lab-guest", guest.name], timeout=500)
        guest.await_boot()
        return guest

    def container(self, name, command=("spin",), cpus=None, limit=None, options=()):
        """In an image of busybox and the workloads that COMMAND names. Its user 1234 is `app`."""
        options = [*options, *(["--cpuset-cpus", cpu_list(cpus)] if cpus else [])]
        options += ["--cpus", limit] if limit else []
        return Container(self, name, [*options, self._image(programs_in(command)), *command])

    def _image(self, programs):
        if not programs:
            return "busybox"
        tag = "staged:" + hashlib.sha256(b"".join(map(Path.read_bytes, programs))).hexdigest()[:12]
        paths = [f"{FOLDER}/{program.relative_to(CHECKOUT)}" for program in programs]
        made = f"/run/image-{tag}"
        self.run(f"[ -e {made} ] || {{ lab-image {tag} {script(paths)} && touch {made}; }}")
        return tag

    def await_cpu_time(self, tenant, seconds):
        """Returns once its first thread has run for so much longer."""
        read = f"read -r ran _ </proc/{tenant.tids[0]}/schedstat"
        self.run(
            f"""{read}; goal=$((ran + {seconds} * 10**9))
            while {read} && ((ran < goal)); do nap 0.5; done"""
        )

    def freeze(self, service):
        """Makes the daemon of a systemd service hang."""
        send = f"kill -%s $(systemctl show -P MainPID {service})"
        self.undo.append(lambda: self.run(send % "CONT"))
        self.run(send % "STOP")

    def hide_svm_types(self):
        """virtprof then follows exits with the classic tracepoint, as it does on Intel."""
        self.run(f"mount --bind /dev/null {SVM_TYPES}")
        self.undo.append(lambda: self.run(f"umount {SVM_TYPES}"))

    def limit_disk(self, iops):
        """Slows /dev/vdc, which holds /scratch and so each guest's /dev/vdb, from outside."""
        self.undo.append(lambda: self._set_disk_limit(0))
        self._set_disk_limit(iops)

    def _set_disk_limit(self, iops):
        limits = dict.fromkeys(["bps", "bps_rd", "bps_wr", "iops_rd", "iops_wr"], 0)
        limits.update(device="scratch", iops=iops)
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(self._state / "qmp"))
            replies = map(json.loads, monitor.makefile())
            for name, arguments in ("qmp_capabilities", {}), ("block_set_io_throttle", limits):
                monitor.sendall(json.dumps({"execute": name, "arguments": arguments}).encode())
                reply = next(r for r in replies if "return" in r or "error" in r)
                assert "return" in reply, reply

    def run_live_tests(self):
        """Runs those marked `everywhere` on this lab's kernel. $EVERYWHERE picks some, as -k."""
        tests = CHECKOUT / "tests"
        live = sorted(path for path in tests.glob("live/*.py") if "everywhere" in path.read_text())
        shared = [*tests.glob("harness/*.py"), *tests.glob("conftest.py"), *tests.glob("live/*.py")]
        self.install([CHECKOUT / "pytest.ini", *shared])
        arguments = ["-m", "everywhere and not extended", "-k", os.environ.get("EVERYWHERE", "")]
        arguments += ["-v", *(path.relative_to(CHECKOUT) for path in live)]
        job = self.start(f"cd {FOLDER} && exec python3 -m pytest {script(arguments)}")
        print(job.wait(timeout=900))

    def record(self, *options, seconds=3, watch=(), during=None, program="virtprof"):
        """As Host.record. With no SECONDS it ends when during() returns, or with its -- COMMAND.

        The recording is copied here; `lab_path` is where it was made.
        """
        path = self.new_path("data")
        command = [program, "record", "-o", path, *(["-d", seconds] if seconds else []), *options]
        with LabTruth(self, watch) as truth:
            recorder = self.start(command, cpus=self.other_cpus)
            if during:
                recorder.await_output("Recording to")
                during()
                if not seconds and "--" not in options:
                    recorder.signal("TERM")
            stderr = recorder.wait(timeout=400)
        recording = Recording(self.fetch(path), stderr)
        recording.lab_path, recording.truth = path, truth
        truth.window = recording.window()
        return recording
