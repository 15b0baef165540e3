"""Python programs with known stacks, each run as a process of its own name.

With no argument it works in warm_up() until the file `go` is in its working folder, and then runs
each case. It uses only modules that are built into the interpreter.
"""

import _thread
import posix
import sys
import time


def work(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        for _ in range(20_000):
            pass


def heavy():
    for _ in range(75_000):
        pass


def light():
    for _ in range(25_000):
        pass


def split(seconds=2):
    end = time.process_time() + seconds
    while time.process_time() < end:
        heavy()
        light()


class Basket:
    def __init__(self):
        sorted([0], key=self.größe)

    def größe(self, _):
        return sum(重さ())


def 重さ():
    work(0.1)
    yield 1


def nested():
    def in_thread():
        Basket()
        done.release()

    done = _thread.allocate_lock()
    done.acquire()
    _thread.start_new_thread(in_thread, ())
    done.acquire()


def deep(depth=600):
    deep(depth - 1) if depth else work(0.1)


def odd():
    name = "a;b\0\x1b[2J\ud800" + "x" * 100_000
    code = work.__code__.replace(co_name=name, co_filename="/" + "d/" * 1000 + "odd.py")
    work.__code__ = code.replace(co_qualname=name) if sys.version_info >= (3, 11) else code
    work(0.1)


def brief():
    work(0.03)


def warm_up():
    while not posix.access("go", posix.F_OK):
        work(0.01)


def main():
    warm_up()
    for case in ("split", "nested", "deep", "odd", "brief"):
        posix.symlink(sys.executable, case)
        command = [sys.executable, "-IS", __file__, case]
        posix.waitpid(posix.posix_spawn(f"./{case}", command, {}), 0)


if sys.argv[1:]:
    globals()[sys.argv[1]]()
else:
    main()
