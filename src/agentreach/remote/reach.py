"""`RemoteReach`, the client that `Reach.connect` returns.

A host key has its agent's sessions, with context and approvals. An agent's key has that agent's sessions without
either, and they are apart from the host's of the same id. A session token has its own session, for its hour. The
admin's key has the owner's sessions or any `agent`'s, and the audit then names the operator. Only the admin's key and a
provider's can `register`, and a provider's has no sessions.

When the network fails, a call returns an `Outcome`. Methods that give something else, such as `find`, raise
`ReachError`.

Four things differ from the embedded form. Only `call` takes `on_progress`, and nothing takes `ask_user`. `register`
takes specs only, and one that is refused leaves those before it. `reach.tools()` lists what the key may call, without
back ends. A `call` with `on_progress` follows a task to its end, and does not answer `pending`.
"""

import secrets
from collections.abc import Mapping
from typing import Any, Self

from agentreach.approvals.callback import OnApproval
from agentreach.core import limits
from agentreach.core.clock import Clock
from agentreach.core.errors import ConfigError, ReachError
from agentreach.core.spec import ToolSpec
from agentreach.remote.client import RequestFailed, ServerClient, segment
from agentreach.remote.session import RemoteSession
from agentreach.remote.session_client import SessionClient
from agentreach.util.headers import to_header


class RemoteReach:
    """A client for a Reach server, with the methods of `Reach`.

    Args:
        url: The server's address, such as `http://127.0.0.1:8787`.
        key: A key or a session token. It decides what the client may do.
        timeout: The seconds that the server may stay silent before the connection counts as broken.
        clock: Times the renewal of sessions.
    """

    def __init__(self, url: str, *, key: str, timeout: float | None = 600, clock: Clock | None = None) -> None:
        self.server = ServerClient(url, key, timeout)
        self._clock = clock or Clock()

    async def session(
        self,
        id: str | None = None,
        *,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        context: Mapping[str, Any] | None = None,
        on_approval: OnApproval | None = None,
        default_id: str | None = None,
    ) -> RemoteSession:
        """Starts a session on the server, or continues an earlier one.

        Args:
            id: The session to continue or start. By default it is a token's own session, `default_id`, or a new one.
            agent: By default, the key's own agent. Only the admin's key may name another.
            user: The end user's id, which never changes once the session has started. This needs a host's key.
            tenant: The id of the user's organisation, which never changes either. This needs a host's key.
            context: Trusted values that replace the session's context. This needs a host's key.
            on_approval: Is asked about each held call. This needs a host's key.
            default_id: The id to use if `id` is None and the key is not a session token.

        Raises:
            ReachError: If the server cannot be reached, or the key does not allow this session.
        """
        if id == "":
            raise ReachError("A session's id cannot be empty.")
        client = SessionClient(self.server, self._clock, id or default_id or secrets.token_hex(12), agent)
        try:
            await client.open(context, user, tenant)
        except RequestFailed as error:
            if error.code in ("not_found", "forbidden", "invalid_params"):
                raise ReachError(error.message) from None
            raise
        if id is not None and client.opened.id != id:
            raise ReachError(f"This token is for the session '{client.opened.id}', not '{id}'.")
        if on_approval and client.opened.context is None:
            raise ReachError("Only a host approves. Connect with the agent's host key, or leave out on_approval.")
        return RemoteSession(client, on_approval)

    async def end_session(self, id: str, *, agent: str | None = None) -> bool:
        """Ends and erases a session with a host's key or the admin's, and returns whether there was such a session.

        Args:
            id: The session's id.
            agent: By default, the key's own agent. Only the admin's key may name another.
        """
        headers = {} if agent is None else {"reach-agent": to_header(agent)}
        try:
            await self.server.request("DELETE", f"/v1/sessions/{segment(id)}", dict, None, headers)
        except RequestFailed as error:
            if error.code != "not_found":
                raise
            return False
        return True

    async def erase_user(self, user: str, *, tenant: str | None = None) -> int:
        """Erases a user with an admin's key, and returns the number of audit records whose content was removed.

        Args:
            user: The user's id.
            tenant: The user's tenant, if the user has one.
        """
        limits.check_id("tenant", tenant)
        erased = await self.server.request("DELETE", f"/v1/admin/users/{segment(user)}", dict, {"tenant": tenant})
        return int(erased["records"])

    async def tools(self) -> list[ToolSpec]:
        """Returns the specs of the tools that this key may call, without their back ends."""
        client = SessionClient(self.server, self._clock, None, None)
        await client.open(None)
        return [
            ToolSpec.model_construct(**{field: getattr(tool, field) for field in tool.__struct_fields__})
            for tool in await RemoteSession(client, None).catalog()
        ]

    async def register(self, *tools: Mapping[str, Any] | ToolSpec) -> None:
        """Stores tools on the server in order, with the admin's key or a provider's.

        Args:
            *tools: The tools' specs. If one is refused, those before it stay registered.
        """
        if not all(isinstance(tool, Mapping | ToolSpec) for tool in tools):
            raise ReachError(
                "A server takes tool specs, and cannot run this program's functions. Serve them over HTTP."
            )
        for done, tool in enumerate(tools):
            spec = (
                tool.model_dump(mode="json", by_alias=True, exclude_unset=True) if isinstance(tool, ToolSpec) else tool
            )
            try:
                await self.server.request("POST", "/v1/admin/tools", dict, dict(spec))
            except RequestFailed as error:
                kind = ConfigError if error.code == "invalid_params" else ReachError
                raise kind(error.message + (f" (The {done} before it were registered.)" if done else "")) from None

    async def ready(self) -> None:
        """Waits until the server's slow sources have listed their tools, and its search index covers every tool."""
        await self.server.request("POST", "/v1/ready", dict)

    async def open(self) -> None:
        """Prepares the HTTP client. The first request does this itself."""
        await self.server.open()

    async def close(self) -> None:
        """Closes the connections to the server."""
        await self.server.close()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
