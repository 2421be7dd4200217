"""The links that take a person from a webhook event to one held call.

The usual link leads to the console, which asks the person to sign in. The opt-in link needs no sign-in, because it
carries a token. That token is a signature of the approval's id, so it is never stored and ends with the approval.

`link_without_sign_in` adds a `decide_url`, with which anyone can see the call's unmasked arguments and decide once. The
audit then names only the "holder of the link". A tool with an `approver` never gets such a link. Reach hides its token
in tools' results, but still send it nowhere that an agent can read by other means.
"""

import hmac

from agentreach.approvals.approver import Approver
from agentreach.config.settings import Settings
from agentreach.core.call import Statement
from agentreach.core.codec import JsonObject, storable
from agentreach.core.errors import CallError
from agentreach.core.secrets import Secrets
from agentreach.storage.approvals import ApprovalTable, StoredApproval
from agentreach.storage.store import Store

LINK_HOLDER = Approver("holder of the link", "link", roles=["approver"])
"""The approver whom a token stands for, once the token has been checked against one held call."""

_TOPIC = "approval_links"


class ApprovalLinks:
    """Makes the links to held calls, checks their tokens, and keeps those tokens out of tools' results."""

    def __init__(self, settings: Settings, store: Store, secrets: Secrets) -> None:
        self._base = (settings.server.public_url or "").rstrip("/")
        self._has_tokens = settings.approvals.link_without_sign_in
        self._store = store
        self._secrets = secrets
        self._table = ApprovalTable(store)
        if self._has_tokens:
            store.signals.listen(_TOPIC, self.hide)

    async def hide(self) -> None:
        """Makes the tokens secrets, since a model that read its own link in a chat channel could approve its call.

        Only the latest signatures are kept as secrets, and another process learns of one a moment late. So each token
        also needs a part that is the same throughout the store, and that is always hidden.
        """
        if self._has_tokens:
            self._secrets.add(self._signature(""))
            for id in await self._table.pending_ids():
                self._secrets.add_token(self._signature(id))

    def announcement(self) -> list[Statement]:
        """Returns the statements that tell every process that links are about to be sent."""
        return [self._store.signals.signal(_TOPIC)] if self._has_tokens else []

    def of(self, id: str, approver: str | None) -> JsonObject:
        """Returns an event's links: `url`, and `decide_url` if that is switched on and the call needs no role."""
        links = {"url": f"{self._base}/#/approvals/{id}"} if self._base else {}
        if self._has_tokens and not approver:
            self._secrets.add_token(self._signature(id))
            links["decide_url"] = f"{self._base}/#/decide/{self._token(id)}"
        return links

    async def held(self, token: str) -> StoredApproval:
        """Returns the pending call that a token stands for, or raises `not_found`."""
        token = storable(token)
        id = token.partition(".")[0]
        if self._has_tokens and hmac.compare_digest(token.encode(), self._token(id).encode()):
            hold = await self._table.get(id)
            if hold and hold.state == "pending" and not hold.call.approver:
                return hold
        raise CallError("not_found", "This link is not valid, or its call has been decided or has expired.")

    def _token(self, id: str) -> str:
        return f"{id}.{self._signature('')}.{self._signature(id)}"

    def _signature(self, id: str) -> str:
        return hmac.digest(self._store.vault.key_for("approval links"), id.encode(), "sha256").hex()[:40]
