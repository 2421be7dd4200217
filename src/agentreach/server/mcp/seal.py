"""State that a client carries for us, so that any process on the store can serve its next request."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode

from agentreach.core import codec
from agentreach.core.codec import Json
from agentreach.storage.store import Store


class Seal:
    """The client can read the value, and can neither change it nor use it with another `binding`."""

    def __init__(self, store: Store, purpose: str) -> None:
        self._store = store
        self._purpose = purpose

    def close(self, value: Json, binding: Json = None) -> str:
        body = urlsafe_b64encode(codec.encode(value)).decode()
        return f"{body}.{self._signature(body, binding)}"

    def open(self, sealed: str, binding: Json = None) -> Json | None:
        body, _, signature = sealed.partition(".")
        if not hmac.compare_digest(signature.encode(), self._signature(body, binding).encode()):
            return None
        return codec.decode(urlsafe_b64decode(body))

    def _signature(self, body: str, binding: Json) -> str:
        key = self._store.vault.key_for(self._purpose)
        return hmac.new(key, codec.digest([body, binding]).encode(), "sha256").hexdigest()
