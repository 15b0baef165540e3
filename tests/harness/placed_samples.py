"""Has virtprof name chosen addresses of a program, by way of a made-up perf.data."""

import re

from harness import programs
from harness.programs import tool
from harness.traces import PerfPipe, imported

PID = 5


def symbols(program):
    """The range of addresses of each function."""
    lines = re.findall(r"^(\w+) (\w+) [tTW] (.*)$", tool("nm", "-S", program), re.M)
    return {name: range(int(at, 16), int(at, 16) + int(size, 16)) for at, size, name in lines}


def text_segment(program):
    """Its address, size and offset in the file."""
    found = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", tool("readelf", "-lW", program))
    return int(found[2], 16), int(found[3], 16), int(found[1], 16)


def trace_of(program, addresses, more_maps=(), path=None):
    """A sample at each address, in a process that has the program where it was linked to be."""
    path = str(path or program)
    start, size, offset = text_segment(program)
    trace = PerfPipe()
    trace.build_id(path, bytes.fromhex(programs.build_id(program)))
    trace.map(PID, start, size, path, offset)
    for each in more_maps:
        trace.map(PID, *each)
    for time_ns, address in enumerate(addresses, 1):
        trace.sample(time_ns, PID, ip=address)
    return trace.data


def names_at(folder, program, addresses, *options, **details):
    """The functions at each address, outermost first."""
    recording = imported(folder, trace_of(program, addresses, **details), *options)
    rows = programs.query(
        recording,
        "SELECT address, frame.function, inlined.function FROM frame "
        "LEFT JOIN inlined ON frame = id WHERE frame.function NOT NULL ORDER BY id, depth",
    )
    names = {address: [] for address in addresses}
    for address, function, inlined in rows:
        names[address] = (names[address] or [function]) + ([inlined] if inlined else [])
    return names
