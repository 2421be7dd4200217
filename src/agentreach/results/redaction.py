"""The redact stage."""

from agentreach.config.settings import Settings
from agentreach.core import codec
from agentreach.core.call import Call, Proceed, settle
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Outcome
from agentreach.core.secrets import Secrets


class Redaction:
    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._secrets = secrets

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        outcome = await settle(call, proceed)
        call.mark("redact")
        if outcome.error:
            outcome.error.message = self._secrets.scrub(outcome.error.message)
        return outcome

    def recorded_result(self, call: Call, outcome: Outcome) -> bytes:
        return outcome.payload()

    def recorded_detail(self, call: Call, detail: JsonObject) -> bytes:
        return codec.encode(detail)
