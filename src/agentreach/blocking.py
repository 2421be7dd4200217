"""`BlockingReach`, which offers the methods of `Reach` and its sessions without `await`."""

import inspect
import os
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any, Self

from anyio.from_thread import BlockingPortal, start_blocking_portal

from agentreach.reach import Reach
from agentreach.remote import RemoteReach

_unclosed: dict["BlockingReach", int] = {}
"""Each with its process's id. Held here, so that a session outlives the variable that held its Reach."""


def _close_all() -> None:
    for reach, process in list(_unclosed.items()):
        if process == os.getpid():  # A forked child has no loop to close it on.
            reach.close()


# `atexit` is too late: by then, thread pools take no work. This runs before their own hook, which is older.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]


def _has_async_methods(kind: type) -> bool:
    return any(inspect.iscoroutinefunction(member) for base in kind.__mro__ for member in vars(base).values())


class _Blocking:
    """Runs each method of `target` on the event loop's thread, and waits for it."""

    def __init__(self, target: object, portal: BlockingPortal) -> None:
        self._target = target
        self._portal = portal

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        return self._wrap(value) if inspect.ismethod(value) else self._adapt(value)

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def blocking(*arguments: Any, **options: Any) -> Any:
            return self._adapt(self._portal.call(partial(function, *arguments, **options)))

        return blocking

    def _adapt(self, value: Any) -> Any:
        """Makes a stream or a part such as `admin` blocking too. Otherwise its coroutines would silently never run."""
        if isinstance(value, AsyncGenerator):
            return self._iterate(value)
        kind = type(value)
        ours = kind.__module__.startswith("agentreach.")
        return _Blocking(value, self._portal) if ours and _has_async_methods(kind) else value

    def _iterate(self, events: AsyncGenerator[Any]) -> Iterator[Any]:
        try:
            while (event := self._portal.call(anext, events, None)) is not None:
                yield event
        finally:
            self._portal.call(events.aclose)


class BlockingReach(_Blocking):
    """A `Reach` for scripts and notebooks, which runs its event loop on a thread of its own.

    It is open until `close`, the end of its `with` block, or the end of the program.

    Args:
        *arguments: The positional arguments of `Reach`.
        **options: The keyword arguments of `Reach`.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._open(Reach(*arguments, **options))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str] = "reach.yaml", **options: Any) -> Self:
        """Opens a Reach from a config file.

        Args:
            path: The config file.
            **options: The other arguments of `Reach.from_file`.
        """
        return cls.__new__(cls)._open(Reach.from_file(path, **options))

    @classmethod
    def connect(cls, url: str, *, key: str, **options: Any) -> Self:
        """Opens a blocking client for a Reach server.

        Args:
            url: The server's address.
            key: A key or a session token.
            **options: The other arguments of `RemoteReach`.
        """
        return cls.__new__(cls)._open(RemoteReach(url, key=key, **options))

    def _open(self, reach: Reach | RemoteReach) -> Self:
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(reach))
            self._stack = stack.pop_all()
        super().__init__(reach, portal)
        _unclosed[self] = os.getpid()
        return self

    def close(self) -> None:
        """Lets writes that are under way finish, then closes the Reach and stops its event loop."""
        _unclosed.pop(self, None)
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
