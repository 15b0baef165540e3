"""What `serve` costs on the full host, and how it bears its clients."""

import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.full_host import BRIEF_CROWD
from bench.measure import MIB, Figure, Tool
from harness.program import VIRTPROF, wait_for
from harness.server import fetch

SCRAPE_SECONDS, INTERVAL_NS = 15, 10**10


def timed_scrape(port):
    start = time.perf_counter()
    status, page = fetch(f"http://127.0.0.1:{port}/metrics")
    assert status == 200, page
    return time.perf_counter() - start, page.count(b"\n")


def longest_interval_ns(path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        return database.execute("SELECT max(end_ns - start_ns) FROM interval").fetchone()[0]


def serve(host, crowd, is_brief):
    crowd.gather(BRIEF_CROWD if is_brief else 1)
    folder = host.new_path("flight")
    tool = Tool(host, [VIRTPROF, "serve", "--listen", "127.0.0.1:0", "--dir", folder])
    port = int(wait_for(lambda: tool.output.partition("on http://127.0.0.1:")[2], "it").split()[0])
    time.sleep(1 if is_brief else 12)
    timed_scrape(port)

    before, start, scrapes = tool.cpu_seconds, time.monotonic(), []
    for _ in range(1 if is_brief else 4):
        time.sleep(1 if is_brief else SCRAPE_SECONDS)
        scrapes.append(timed_scrape(port))
    percent = 100 * (tool.cpu_seconds - before) / (time.monotonic() - start)
    yield Figure("serve, scraped every 15 s: share of one CPU", percent, "%", most=1)
    yield Figure("the slowest scrape", 1000 * max(scrapes)[0], "ms", most=200)
    yield Figure("lines in a scrape", scrapes[-1][1])

    def scrape_until(end):
        while time.monotonic() < end:
            timed_scrape(port)
            time.sleep(0.1)

    with socket.create_connection(("127.0.0.1", port)) as stalled, ThreadPoolExecutor(10) as pool:
        stalled.send(b"GET /metr")
        list(pool.map(scrape_until, [time.monotonic() + (1 if is_brief else 12)] * 10))
    delay_ns = max(longest_interval_ns(folder / "live.data") - INTERVAL_NS, 0)
    yield Figure("ten scrapers and a stalled client: the latest reading", delay_ns / 1e6, "ms late")
    yield Figure("memory", tool.memory().total / MIB, "MiB")
    yield Figure("live.data", (folder / "live.data").stat().st_size / MIB, "MiB")
    tool.interrupt()
