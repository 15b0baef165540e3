"""Runs `virtprof serve` and Prometheus, each on a port of its own on 127.0.0.1."""

import json
import re
import signal
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress

from harness.program import PATIENCE, VIRTPROF, wait_for

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, **options):
    """Gives the status and the body."""
    try:
        with direct.open(urllib.request.Request(url, **options), timeout=PATIENCE) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def folder_bytes(folder):
    """Of the files in the folder of a server, which may remove them meanwhile."""
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += 0 if path.is_dir() else path.stat().st_size
    return total


class Daemon:
    def __init__(self, host, command, ready):
        self._log = host.new_path("log")
        with self._log.open("wb") as log:
            self.process = host.process(command, cpus=host.other_cpus, stderr=log).process
        self.port = int(self.await_log(ready)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def stderr(self):
        return self._log.read_text(errors="replace")

    def await_log(self, pattern):
        def found():
            assert self.process.poll() is None, self.stderr
            return re.search(pattern, self.stderr)

        return wait_for(found, pattern)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.stderr


class Server(Daemon):
    def __init__(self, host, *options, prefix=()):
        command = [*prefix, VIRTPROF, "serve", "--listen", "127.0.0.1:0", *options]
        super().__init__(host, command, r"Serving on http://127.0.0.1:(\d+)\n")

    def page(self):
        status, body = fetch(f"{self.url}/metrics")
        assert status == 200, body
        return body.decode()

    def metrics(self):
        """The values, by series as it is printed."""
        lines = [line for line in self.page().splitlines() if not line.startswith("#")]
        parts = (re.fullmatch(r"(\w+(?:\{.*\})?) (\S+)(?: \d+)?", line).groups() for line in lines)
        values = {series: float(value) for series, value in parts}
        assert len(values) == len(lines)
        return values

    def metrics_after(self, seconds):
        """Once the counters cover so many more seconds."""
        clock = "virtprof_observed_seconds_total"
        due = self.metrics()[clock] + seconds
        return wait_for(lambda: (now := self.metrics())[clock] >= due and now, "time", pause=0.2)


class Prometheus(Daemon):
    def __init__(self, host, servers):
        job = {
            "job_name": "virtprof",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [f"127.0.0.1:{server.port}" for server in servers]}],
        }
        config = host.new_path("yml")
        config.write_text(json.dumps({"scrape_configs": [job]}))
        command = ["prometheus", f"--config.file={config}", "--web.listen-address=127.0.0.1:0"]
        command += [f"--storage.tsdb.path={host.new_path('tsdb')}"]
        super().__init__(host, command, r'"Listening on" address=127.0.0.1:(\d+)\s')
        self.await_log("ready to receive web requests")

    def query(self, text):
        status, body = fetch(f"{self.url}/api/v1/query?{urllib.parse.urlencode({'query': text})}")
        assert status == 200, (text, body)
        return json.loads(body)["data"]["result"]
