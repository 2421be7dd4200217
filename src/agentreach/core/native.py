"""Loads the HTTP library on a thread that lasts.

Its allocator keeps a heap in the thread that first loads it. Should that thread end, the next use crashes the process.
"""

import threading
from importlib import import_module


def load_http_library() -> None:
    if threading.current_thread() is not threading.main_thread():
        tried = threading.Event()
        threading.Thread(target=_load_and_stay, args=(tried,), name="reach-native", daemon=True).start()
        tried.wait()
    import_module("pyreqwest")


def _load_and_stay(tried: threading.Event) -> None:
    try:
        import_module("pyreqwest")
    finally:
        tried.set()
    threading.Event().wait()
