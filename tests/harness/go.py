"""Builds the Go workload."""

from harness.program import BUILD, CHECKOUT
from harness.programs import tool

SOURCE = CHECKOUT / "tests/workloads/go/split.go"
STRIPPED = "-s -w"


def build_go(path, *options, linking=""):
    flags = f"-ldflags=-B 0x0123456789abcdef {linking}"
    go = ["env", f"GOCACHE={BUILD}/go-cache", "go"]
    tool(*go, "build", flags, *options, "-o", path, SOURCE)
    return path
