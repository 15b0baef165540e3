"""Folders of `serve`, made through its real writer and housekeeping in made-up time."""

from harness.program import BUILD, run, words
from harness.scenes import scene
from harness.stage import stage

MIDNIGHT_S = 1740787200  # of 2025-03-01, in UTC
BYSTANDERS = range(100, 120)

# What happens in any second. The bystanders have a twentieth of a CPU each, and hardly wait.
OTHERS = "usage tenant=4 role=vcpu cpu_ns=400ms wait_ns=2ms quota_ns=0\n" + "".join(
    f"usage tenant={id} role=task cpu_ns=50ms wait_ns={id}us quota_ns=0 switches=90 migrations=1\n"
    f"sample tenant={id} space=host-user stack=24 count=5\n"
    for id in BYSTANDERS
)

CALM = f"""{OTHERS}
usage tenant=2 role=vcpu cpu_ns=900ms wait_ns=10ms quota_ns=0 switches=50 migrations=0
usage tenant=3 role=task cpu_ns=10ms wait_ns=0 quota_ns=0 switches=4 migrations=0
budget vcpu=5 wall_ns=1s run_ns=900ms wait_ns=10ms halted_ns=90ms blocked_ns=0
blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=10ms
placement tenant=2 cpu=1 run_ns=900ms wait_ns=10ms
placement tenant=3 cpu=1 run_ns=10ms wait_ns=0
wait tenant=2 role=vcpu waits=50 stalls=0 wait_max_ns=1ms
sample tenant=2 space=guest-kernel stack=25 count=90
sample tenant=3 process=6 space=host-user stack=22 count=1
"""

STARVED = f"""{OTHERS}
usage tenant=2 role=vcpu cpu_ns=200ms wait_ns=800ms quota_ns=0 switches=50 migrations=0
usage tenant=3 role=task cpu_ns=800ms wait_ns=20ms quota_ns=0 switches=50 migrations=0
budget vcpu=5 wall_ns=1s run_ns=200ms wait_ns=800ms halted_ns=0 blocked_ns=0
blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=800ms
heavy_wait victim=2 cause=neighbour culprit=3 wait_ns=800ms
placement tenant=2 cpu=1 run_ns=200ms wait_ns=800ms
placement tenant=3 cpu=1 run_ns=800ms wait_ns=20ms
wait tenant=2 role=vcpu waits=50 stalls=0 wait_max_ns=18ms
sample tenant=2 space=guest-kernel stack=25 count=20
sample tenant=3 process=6 space=host-user stack=21 count=80
victim_sample victim=2 tenant=3 process=6 space=host-user stack=21 count=80
"""


def run_of_serve(cap_mib, started_s, **names):
    """The start of a script: the host of harness.scenes, and some bystanders."""
    others = "".join(
        f"tenant id={id} name=job-{id} key=job/{id} kind=container\n" for id in BYSTANDERS
    )
    meta = f"meta started_ns={started_s}s\nmeta origin_ns={started_s - MIDNIGHT_S + 1}s\n"
    return f"serve {cap_mib}\n{scene(**names)}{meta}meta stalls=1\n{others}"


def quiet(seconds):
    """In which the server does not look for incidents, to save time."""
    return f"looks off\n{CALM}seconds {seconds}\n"


def incident():
    """Half a minute in which `batch` starves web-01, from second 14 to second 16."""
    return f"looks on\n{CALM}seconds 14\n{STARVED}seconds 2\n{CALM}seconds 14\n"


def serve_an_hour(path):
    """From 02:50 to 03:50 UTC, with an incident at 03:12:24. The cap is so small that only the last
    minutes are live, and the rest has been thinned."""
    script = run_of_serve(16, MIDNIGHT_S + 2 * 3600 + 50 * 60) + quiet(1330) + incident()
    script += f"{CALM}seconds 90\n" + quiet(2150)
    hour = stage(path, script)
    hour.victim, hour.culprit, hour.function = "web-01", "batch", "hot_alpha"
    hour.start_s, hour.end_s = 1344, 1346
    hour.window = "--from", "03:12", "--to", "03:13"
    return hour


def busy_serve(folder, cap_mib, tenants, seconds):
    """The command that makes the folder of tests/tools/busy_serve.c."""
    return words([BUILD / "tests" / "busy_serve", folder, cap_mib, tenants, seconds])


def select(path, query, *options):
    return [tuple(row.values()) for row in run("sql", path, query, "--format=json", *options).rows]


def check_busy_folder(folder, *window):
    """Nothing is missing or counted twice, from its start on. Gives its length in seconds."""
    [(start_ns, end_ns, duration_ns, cpu_times, unnamed)] = select(
        folder,
        "SELECT *, (SELECT group_concat(DISTINCT cpu_ns) FROM usage), (SELECT count(*) FROM sample"
        " LEFT JOIN stack ON stack.id = stack LEFT JOIN frame ON frame.id = frame"
        " WHERE stack NOT NULL AND function IS NULL) FROM window",
        *window,
    )
    assert (start_ns, duration_ns, cpu_times, unnamed) == (0, end_ns, str(end_ns // 100), 0)
    return end_ns // 10**9
