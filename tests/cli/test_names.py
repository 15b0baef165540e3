"""Names of chosen addresses. The truth is what Go's tools and binutils say of the same."""

import json
import struct
import subprocess

import pytest

from harness.go import STRIPPED, build_go
from harness.placed_samples import names_at, symbols, text_segment, trace_of
from harness.programs import compile_to, tool
from harness.traces import imported

HUGE_PAGE = 2 << 20


def ask(command, addresses):
    text = "".join(f"{address:#x}\n" for address in addresses)
    return subprocess.check_output(command, input=text, text=True).splitlines()


def stripped_copy(program):
    tool("strip", "-o", f"{program}.stripped", program)
    return program.with_name(f"{program.name}.stripped")


def is_in_wrapper(chain):
    """Go's DWARF does not tell what is inlined into the (*T).f that it makes for a T.f."""
    return chain[1:2] == [chain[0].replace("(*", "").replace(")", "")]


@pytest.fixture(scope="module")
def go_programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    return build_go(folder / "whole"), build_go(folder / "stripped", linking=STRIPPED)


@pytest.mark.slow
def test_a_stripped_go_program_has_gos_names_and_the_inlined_calls_of_its_dwarf(
    tmp_path, go_programs
):
    whole, stripped = go_programs
    addresses = sorted({at for span in symbols(whole).values() for at in span[::41]})
    ours = names_at(tmp_path, stripped, addresses)
    outermost = ask(["go", "tool", "addr2line", stripped], addresses)[::2]
    assert [(at, name) for at, name in zip(addresses, outermost) if ours[at][:1] != [name]] == []

    lines = ask(["llvm-symbolizer", "--output-style=JSON", "--obj", whole], addresses)
    chains = [[each["FunctionName"] for each in json.loads(line)["Symbol"]] for line in lines]
    assert sum(len(chain) > 2 for chain in chains) > 100
    pairs = [(ours[at], chain[::-1]) for at, chain in zip(addresses, chains)]
    assert [(a, b) for a, b in pairs if a[1:] != b[1:] and not is_in_wrapper(a)] == []


@pytest.mark.slow
def test_a_damaged_go_table_gives_no_name(tmp_path, go_programs):
    whole, stripped = go_programs
    address = symbols(whole)["main.alpha"][0]
    image = stripped.read_bytes()
    entry = struct.pack("<I", address - min(span.start for span in symbols(whole).values()))
    forged = tmp_path / "forged"
    forged.write_bytes(image.replace(entry, b"\xff" * 4))
    assert names_at(tmp_path, stripped, [address])[address][0] == "main.alpha"
    assert names_at(tmp_path, forged, [address]) == {address: []}


TWO_FUNCTIONS = """
    volatile int sink;
    __attribute__((noinline)) static void first(void) { sink = 1; sink = 2; }
    __attribute__((noinline)) static void second(void) { sink = 3; sink = 4; sink = 5; }
    void _start(void) { first(); second(); }
"""


@pytest.mark.parametrize("linking", ["-static", "-shared"])
def test_an_unnamed_function_has_one_row(tmp_path, linking):
    program = compile_to(tmp_path / "app", TWO_FUNCTIONS, "-nostdlib", "-fPIC", linking)
    start, _, offset = text_segment(program)
    spans = [symbols(program)[name] for name in ("first", "second")]
    trace = trace_of(stripped_copy(program), [at for span in spans for at in span])
    rows = imported(tmp_path, trace).rows("functions")
    assert {row["function"]: row["self_samples"] for row in rows} == {
        f"app.stripped+{span.start - start + offset:#x}": len(span) for span in spans
    }


def test_of_a_functions_names_the_plain_one_is_shown(tmp_path):
    aliases = [
        f'void {name}(void) __attribute__((weak, alias("__calc")));'
        for name in ("calcf32x", "calc", "calcf64")
    ]
    source = "void __calc(void) {} void _start(void) {}" + "".join(aliases)
    program = compile_to(tmp_path / "app", source, "-nostdlib", "-static")
    address = symbols(program)["calc"].start
    assert names_at(tmp_path, program, [address]) == {address: ["calc"]}


@pytest.mark.parametrize("slip, names", [(0, ["_start"]), (4096, [])])
def test_text_that_was_moved_to_huge_pages_keeps_its_names(tmp_path, slip, names):
    source = f'void _start(void) {{ __asm__(".fill {2 * HUGE_PAGE + 8192}, 1, 0x90"); }}'
    program = compile_to(tmp_path / "app", source, "-nostdlib", "-static")
    start = (text_segment(program)[0] // HUGE_PAGE + 1) * HUGE_PAGE
    address, moved = start + 8192, (start + slip, HUGE_PAGE - slip, "//anon")
    assert names_at(tmp_path, program, [address], more_maps=[moved]) == {address: names}
