"""What `record` and `serve` cost when they are left on, and how `serve` bears its clients."""

import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from bench.full_host import BRIEF_CROWD
from bench.measure import MIB, Figure, Tool
from harness.program import VIRTPROF, wait_for
from harness.server import fetch, folder_bytes

SCRAPE_SECONDS, INTERVAL_NS, SMALL_CAP_MIB = 15, 10**10, 64


def start_recorder(host):
    tool = Tool(host, [VIRTPROF, "record", "-o", host.new_path("data")])
    wait_for(lambda: "Recording to" in tool.output, "virtprof to start")
    return tool


class Server(Tool):
    def __init__(self, host, *options):
        super().__init__(host, [VIRTPROF, "serve", "--listen", "127.0.0.1:0", *options])
        rest = wait_for(lambda: self.output.partition("on http://127.0.0.1:")[2], "serve to start")
        self.port = int(rest.split()[0])

    def scrape_ms(self):
        start = time.perf_counter()
        status, page = fetch(f"http://127.0.0.1:{self.port}/metrics")
        assert status == 200, page
        return 1000 * (time.perf_counter() - start)


def watch(tools, spans, span_seconds, each_second=lambda: None):
    """Gives the cost of each tool over each span. Servers are scraped meanwhile, one at a time."""
    servers = [tool for tool in tools.values() if isinstance(tool, Server)]
    scrapes = []
    for span in range(1, spans + 1):
        start, before = time.monotonic(), [tool.cpu_seconds for tool in tools.values()]
        for second in range(span_seconds):
            time.sleep(max(start + second + 1 - time.monotonic(), 0))
            if second % SCRAPE_SECONDS < len(servers):
                scrapes.append(servers[second % SCRAPE_SECONDS].scrape_ms())
            each_second()
        for (name, tool), cpu_seconds in zip(tools.items(), before):
            when = f"{name}, up to {span * span_seconds} s"
            percent = 100 * (tool.cpu_seconds - cpu_seconds) / span_seconds
            # In the first span, every tenant's code is new and has to be named.
            yield Figure(f"{when}: share of one CPU", percent, "%", most=1 if span > 1 else None)
            yield Figure(f"{when}: memory", tool.memory().total / MIB, "MiB")
    yield Figure(f"the slowest of {len(scrapes)} scrapes", max(scrapes), "ms", most=200)
    for tool in tools.values():
        tool.interrupt()


def steady(host, crowd, is_brief):
    crowd.gather(BRIEF_CROWD if is_brief else 1)
    tools = {"record": start_recorder(host), "serve": Server(host, "--dir", host.new_path("dir"))}
    yield from watch(tools, 2, 2 if is_brief else 120)


def soak(host, crowd, is_brief):
    crowd.gather(BRIEF_CROWD if is_brief else 1)
    capped, sizes = host.new_path("dir"), []
    tools = {
        "record": start_recorder(host),
        "serve": Server(host, "--dir", host.new_path("dir")),
        "serve with a small cap": Server(host, "--dir", capped, "--max-size", SMALL_CAP_MIB),
    }
    yield from watch(tools, 6, 2 if is_brief else 300, lambda: sizes.append(folder_bytes(capped)))
    yield Figure("the most that the capped folder held", max(sizes) / MIB, "MiB", SMALL_CAP_MIB)


def longest_interval_ns(path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        return database.execute("SELECT max(end_ns - start_ns) FROM interval").fetchone()[0]


def clients(host, crowd, is_brief):
    crowd.gather(BRIEF_CROWD if is_brief else 1)
    folder = host.new_path("dir")
    server = Server(host, "--dir", folder)
    time.sleep(12)  # Until its first reading it cannot know that the host is large.
    address, end = ("127.0.0.1", server.port), time.monotonic() + (1 if is_brief else 31)

    def scrape_on(_):
        times = []
        while time.monotonic() < end:
            times.append(server.scrape_ms())
            time.sleep(0.1)
        return max(times)

    def misbehave():
        while time.monotonic() < end:
            for request in b"\0\xff\r\n\r\n", b"GET /" + b"a" * MIB:
                with socket.create_connection(address) as client, suppress(ConnectionError):
                    client.sendall(request)
            time.sleep(0.1)

    with socket.create_connection(address) as stalled, ThreadPoolExecutor(11) as pool:
        stalled.send(b"GET /metr")
        bad_client = pool.submit(misbehave)
        slowest_ms = max(pool.map(scrape_on, range(10)))
        bad_client.result()
    delay_ns = max(longest_interval_ns(folder / "live.data") - INTERVAL_NS, 0)
    yield Figure("the latest reading", delay_ns / 1e6, "ms late")
    yield Figure("the slowest scrape", slowest_ms, "ms", most=200)
    server.interrupt()
