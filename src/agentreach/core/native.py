"""Loads the HTTP library on a thread that lasts as long as the process.

The library's allocator keeps a heap in the thread that first loads it. If that thread ends, the next use crashes.
"""

import threading
from importlib import import_module


def load_http_library() -> None:
    """Imports the library on the main thread, or else on a new thread that never ends."""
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
