"""A machine of the lab, reached over a shared ssh connection."""

import hashlib
import io
import itertools
import json
import os
import shlex
import subprocess
import tarfile

from harness.program import CHECKOUT, PATIENCE, Result

# Several checkouts can share a lab, so each has its own folder, the same in every machine.
FOLDER = "/srv/" + hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:8]
PATH = f"{FOLDER}/build:{FOLDER}/build/workloads:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
JOBS = "/run/lab-jobs"
# Under emulation, starting `sleep` a few times a second would take a tenth of a CPU.
NAP = "nap() { [[ $never ]] || exec {never}<> <(:); read -t $1 -u $never || true; }"

numbers = itertools.count(1)


def script(command):
    """A command is a line of shell, or a list of words."""
    return command if isinstance(command, str) else shlex.join(map(str, command))


def cpu_list(cpus):
    return ",".join(map(str, cpus))


class Job:
    """A command in the background, in a process group of its own."""

    def __init__(self, machine, command, cpus):
        self.machine = machine
        self.name = script(command)
        self._files = f"{JOBS}/{os.getpid()}-{next(numbers)}"
        self._is_stopped = False
        words = ["sh", "-c", command] if isinstance(command, str) else command
        words = ["taskset", "-c", cpu_list(cpus), *words] if cpus else words
        # Job control makes the group, and leaves SIGINT alone. Once it is off, `wait` outlasts a
        # SIGSTOP; `wait -f` would too, but now and then it spins for ever.
        start = f"""set -m; {script(words)} >{self._files}.log 2>&1 &
            set +m; echo $! >{self._files}.pid; echo $!; exec >/dev/null 2>&1
            wait $!; echo $? >{self._files}.status"""
        line = f"mkdir -p {JOBS}; ( ({start}) </dev/null & )"
        self.pid = int(machine.run(line).stdout)
        self.tids = [self.pid]
        self.cgroup = None

    def output(self):
        return self.machine.read(f"{self._files}.log")

    def await_output(self, text):
        """Returns once the job has printed TEXT, and fails if it ends first."""
        found = f"[[ $(<{self._files}.log) == *{shlex.quote(text)}* ]]"
        waiting = f"until {found} || [ -s {self._files}.status ]; do nap 0.1; done; {found}"
        assert self.machine.run(waiting, status=None).status == 0, self.output()

    def signal(self, name):
        self.machine.run(f"kill -{name} {self.pid}")

    def wait(self, status=0, timeout=PATIENCE):
        """Gives its output, once it has ended with STATUS (any, if that is None)."""
        result = self.machine.run(
            f"""until [ -s {self._files}.status ]; do nap 0.2; done
            cat {self._files}.status {self._files}.log""",
            timeout=timeout,
        )
        actual, _, output = result.stdout.partition("\n")
        assert status in (None, int(actual)), f"{self.name} gave {actual}:\n{output}"
        return output

    def stop(self):
        if not self._is_stopped:
            self._is_stopped = True
            self.machine.run(
                f"""[ -e {self._files}.pid ] || exit 0; kill -KILL -- -{self.pid}
                until [ -s {self._files}.status ]; do nap 0.05; done; rm {self._files}.pid"""
            )


class Machine:
    def __init__(self, name, ssh_config, undo):
        self.name = name
        self.undo = undo  # what to call, last first, to put the lab back
        self._ssh = ["ssh", "-F", ssh_config]
        self._installed = None

    def _run(self, line, status=0, input=b"", timeout=PATIENCE):
        command = [*self._ssh, self.name, f"export PATH={PATH}; {NAP}; {line}"]
        result = Result(subprocess.run(command, input=input, capture_output=True, timeout=timeout))
        assert status in (
            None,
            result.status,
        ), f"{self.name}: {line} gave {result.status}:\n{result.stdout[-4000:]}{result.stderr}"
        return result

    def run(self, command, **options):
        """Checks the exit status, unless status=None. virtprof and the workloads are on PATH."""
        return self._run(script(command), **options)

    def start(self, command, cpus=None):
        """A Job. With a list of words, its pid is the program's own."""
        job = Job(self, command, cpus)
        self.undo.append(job.stop)
        return job

    def read(self, path):
        return self._run(script(["cat", path])).stdout

    def write(self, path, contents):
        contents = contents.encode() if isinstance(contents, str) else contents
        self._run(f"cat >{shlex.quote(path)}", input=contents)

    def install(self, files):
        """Copies these files of the checkout to FOLDER, unless they are there already."""
        if self._installed is None:
            found = self._run(f"cat {FOLDER}/installed", status=None).stdout
            self._installed = json.loads(found or "{}")
        stamps = {str(file.relative_to(CHECKOUT)): file.stat().st_mtime_ns for file in files}
        changed = [name for name in stamps if self._installed.get(name) != stamps[name]]
        if not changed:
            return
        self._installed.update(stamps)
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name in changed:
                tar.add(CHECKOUT / name, name)
        self._run(f"mkdir -p {FOLDER}; tar -xmo -C {FOLDER}", input=archive.getvalue())
        self.write(f"{FOLDER}/installed", json.dumps(self._installed))

    def disconnect(self):
        self._installed = None
        subprocess.run([*self._ssh, "-O", "exit", self.name], capture_output=True)

    def answers(self):
        try:
            return self._run("true", status=None, timeout=90).status == 0
        except subprocess.TimeoutExpired:
            return False
