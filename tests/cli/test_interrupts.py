import signal
import subprocess
import sys

import pytest

# Stands in for a sort that lasts minutes: compiled code that never looks for signals. A second
# lock on a mutex never returns, and no signal interrupts it.
PROGRAM = """
import ctypes, sys, time
from dimsim.cli.interrupts import prompt_interrupts
from dimsim.files.writing import scratch_folder, whole_file

with prompt_interrupts(), whole_file("out.csv") as partial, scratch_folder("out.csv") as folder:
    partial.write_text("half")
    (folder / "part.prv").write_text("half")
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_mutex_lock(mutex)
    print("writing", flush=True)
    libc.pthread_mutex_lock(mutex) if sys.argv[1] == "compiled" else time.sleep(600)
"""


@pytest.mark.parametrize("where", ["compiled", "python"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_any_work_and_leaves_only_the_old_file(tmp_path, where, number):
    (tmp_path / "out.csv").write_text("old")
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM, where],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a background job ignores SIGINT
    ) as process:
        try:
            assert process.stdout.readline() == b"writing\n"
            process.send_signal(number)
            assert process.wait(timeout=60) in (128 + number, -number)
        finally:
            process.kill()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_a_command_gives_the_handlers_back(cli):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert cli("machines", "ideal").code == 0
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before
