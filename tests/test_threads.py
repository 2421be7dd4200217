import subprocess
import sys

_PROGRAM = """
import threading

def load():
    from agentreach import Reach

def use():
    from agentreach.util.http import is_loopback
    assert is_loopback("http://127.0.0.1:1/")

for work in [load, *[use] * 20]:
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    threading.Event().wait(0.01)  # The system's thread ends a moment after Python's.
use()
"""


def test_a_program_may_first_import_reach_on_a_thread_that_ends():
    assert subprocess.run([sys.executable, "-c", _PROGRAM], timeout=120).returncode == 0
