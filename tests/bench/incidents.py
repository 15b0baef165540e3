"""What the flight recorder saves on the full host: a single freeze, and nothing on a quiet day."""

import time

from bench.always_on import Server, watch
from bench.full_host import BRIEF_CROWD
from bench.measure import Figure
from harness.flight import Freezer, saved_incidents

FREEZE_SECONDS = 0.2


def tell(incidents):
    for incident in incidents:
        print(f"    {incident.recording.path.name}: {incident.words}", flush=True)


def freeze(host, crowd, is_brief):
    crowd.gather(BRIEF_CROWD if is_brief else 1)
    folder, victim = host.new_path("dir"), crowd.vms[0]
    span_seconds = 2 if is_brief else 300
    countdown = iter(range(span_seconds, -span_seconds - 1, -1))
    with Freezer(host) as cron:
        tools = {"serve": Server(host, "--dir", folder)}
        yield from watch(
            tools, 2, span_seconds, lambda: next(countdown) or cron.freeze(victim, FREEZE_SECONDS)
        )
    incidents = saved_incidents(folder)
    tell(incidents)
    saved = [incident for incident in incidents if incident.culprit == cron.name]
    yield Figure("freezes that were not saved with their culprit", not saved, most=0)
    yield Figure("times that the freeze was saved", len(saved), most=1)
    for incident in saved:
        stalls = incident.recording.rows("stalls", tenant=victim.name, culprit=cron.name)
        yield Figure("its length", max(row["duration_ns"] for row in stalls) / 1e6, "ms")
    yield Figure("other incidents", len(incidents) - len(saved))


def false_alarms(host, crowd, is_brief):
    """Each run has a start of its own, which is when virtprof itself is busiest."""
    crowd.gather(BRIEF_CROWD if is_brief else 1)
    runs, alarms = 1 if is_brief else 10, 0
    with crowd.without_hog():
        for _ in range(runs):
            folder = host.new_path("dir")
            server = Server(host, "--dir", folder)
            time.sleep(2 if is_brief else 35)
            server.interrupt()
            incidents = saved_incidents(folder)
            tell(incidents)
            alarms += len(incidents)
    yield Figure(f"incidents in {runs} runs without the hog", alarms, most=0)
