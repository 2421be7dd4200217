"""The stage that adds each answer of a back end to the recording, with secrets and masked values hidden."""

import re
from copy import copy

import msgspec

from agentreach.core import codec
from agentreach.core.account import NeedsAuth
from agentreach.core.call import Call, Proceed
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.provenance import Provenance
from agentreach.core.secrets import Secrets
from agentreach.redaction.outcomes import VALUES_MASKED, mask_outcome
from agentreach.redaction.quotations import quotations
from agentreach.redaction.records import masked_result
from agentreach.redaction.stage import Redaction
from agentreach.registry.recording import (
    Answer,
    RecordedCall,
    RecordedResponse,
    Recording,
    circumstances,
    private_digest,
)

# Other headers hold cookies, or change with every answer.
_PAGING_HEADER = re.compile(r"^link$|^content-range$|total|page|next|cursor|continuation")


class Recorder:
    """Records each attempt, so that retries, polls and pages are replayed as they happened.

    A recording is read by people and replayed to models, so the masks for both readers apply to it.
    """

    def __init__(self, recording: Recording, redaction: Redaction, secrets: Secrets) -> None:
        self._recording = recording
        self._redaction = redaction
        self._secrets = secrets

    async def __call__(self, call: Call, proceed: Proceed) -> Outcome:
        try:
            outcome = await proceed(call)
        except NeedsAuth:
            raise
        except CallError as error:
            await self._record(call, Outcome.failure(error), outage=error.outage)
            raise
        await self._record(call, outcome)
        return outcome

    async def _record(self, call: Call, outcome: Outcome, *, outage: bool = False) -> None:
        self._secrets.renew()
        shown = await self._hidden(call, outcome)
        answer = Answer(shown.data, shown.text, shown.media, None, shown.caveats, shown.error, outage)
        if file := outcome.file:
            # The original bytes still hold whatever was hidden in the data, and no mask can be applied to them.
            is_clean = shown.data == outcome.data and not self._secrets.found_in(codec.encode(file))
            name = await self._hidden_value(call, file.name)
            answer.file = msgspec.structs.replace(file, name=name, base64=file.base64 if is_clean else None)
        if response := outcome.response:
            named = {str(field).lower() for _, field in call.tool.spec.paginate or ()}
            headers = {
                name: value
                for name, value in response.headers().items()
                if _PAGING_HEADER.search(name) or f"header:{name}" in named
            }
            parts = await self._hidden_value(call, [response.url, response.document, headers])
            answer.response = RecordedResponse(*parts)
        arguments = await self._hidden_value(call, call.arguments)
        digest = await private_digest(call) if arguments != call.arguments or circumstances(call) else None
        await self._recording.add_call(
            RecordedCall(tool=call.tool.name, arguments=arguments, digest=digest, answers=[answer])
        )

    async def _hidden_value(self, call: Call, value: Json) -> Json:
        return (await self._hidden(call, Outcome(data=value))).data

    async def _hidden(self, call: Call, outcome: Outcome) -> Outcome:
        """Returns a copy of the outcome without secrets or masked values. The call and the outcome stay as they are."""
        call = copy(call)
        call.warnings, call.caveats = [], []
        # Secrets go first, because a mask that covered part of a secret would leave the rest unrecognised.
        own = Outcome.from_json(codec.decode(codec.encode(outcome)))
        own.data, own.text, own.media = self._secrets.redact([own.data, own.text, own.media])
        if own.error:
            own.error.message = self._secrets.scrub(own.error.message)
        origin = copy(call.provenance) if call.provenance else Provenance()
        origin.tools = {call.tool.name: [], **origin.tools}
        masks = self._redaction.masks
        for masker in filter(None, (masks.model_masker([call.tool]), masks.record_masker(origin))):
            data = codec.decode(masked_result(call, own, masker))
            if mask_outcome(call, own, masker, quotations.get() or ()) or data != own.data:
                own.data, own.caveats = data, list(dict.fromkeys([*own.caveats, VALUES_MASKED]))

        async def known(_: Call) -> Outcome:
            return own

        # The stage also finds secrets inside base64.
        return await self._redaction(call, known)
