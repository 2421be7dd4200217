"""Applies the current masks and grants to stored results and outcomes, since both may have changed since then.

Stored data follows the masks and grants of the moment when it is read, after a reload or a restart.

After a mask is added, it applies to a tool's result, a cached or replayed outcome, the outcome of a task or a held
call, and a paused plan's results. A result made from other results, such as a saved `read` or a finished plan's, is
then `forbidden`, since its fields may have been renamed. After the tool's grant is withdrawn or the tool is removed,
all of these are `forbidden`.

Audit rows that are already written do not change.
"""

from collections.abc import Awaitable, Callable, Iterable

from msgspec.structs import replace

from agentreach.core import codec
from agentreach.core.builtin_names import READ, RUN_CODE, RUN_PLAN
from agentreach.core.call import Call
from agentreach.core.caller import Caller
from agentreach.core.caveats import merged
from agentreach.core.codec import Json
from agentreach.core.errors import CallError
from agentreach.core.outcome import Outcome
from agentreach.core.provenance import Provenance
from agentreach.core.tool import Catalog, Tool
from agentreach.files.display import readable
from agentreach.redaction.masks import Masker
from agentreach.redaction.outcomes import VALUES_MASKED, mask_outcome, rewritten_caveat
from agentreach.redaction.selection import MaskSelector
from agentreach.results.lineage import tools_behind
from agentreach.results.store import Stored
from agentreach.results.view import with_caveats
from agentreach.storage.results import ASSIGNED
from agentreach.util.threads import run_in_thread

_BUILT_IN = (RUN_PLAN, RUN_CODE, READ)
"""The built-in tools that only pass on what other tools returned."""
_LONGEST_TEXT = 8000


class Recall:
    """Applies the present masks and grants to what was stored under earlier ones.

    Args:
        masks: Knows the masks.
        catalog: Knows the tools.
        allows: Says whether a caller is granted a tool.
        listed: Waits until the source of the named tool has started, if it is starting.
    """

    def __init__(
        self,
        masks: MaskSelector,
        catalog: Catalog,
        allows: Callable[[Caller, Tool], bool],
        listed: Callable[[str], Awaitable[None]],
    ) -> None:
        self._masks = masks
        self._catalog = catalog
        self._allows = allows
        self._listed = listed

    async def result(self, caller: Caller, name: str, stored: Stored) -> Stored:
        """Returns a stored result with any newer masks applied, and with its provenance filled in.

        Raises:
            CallError: A grant has been withdrawn, or a newer mask cannot be applied.
        """
        provenance = stored.provenance or self._assumed(stored.tool)
        await self.require_grants(caller, provenance.granted)
        tools = self._masks.tools(provenance.tools)
        if not self._has_newer_masks(provenance):
            return stored._replace(provenance=provenance)
        if provenance.derived:
            message = f"'{name}' was made from other results before the operator added a mask, so it cannot be read."
            raise CallError("forbidden", f"{message} Fetch the data again, and do not repeat a write to get it.")
        masker = self._masks.model_masker(tools)
        assert masker
        if masker not in stored.copies:
            stored.copies[masker] = await run_in_thread(_masked_again, stored, masker)
        rules = {tool.name: sorted(self._masks.rules(tool)) for tool in tools}
        masked: Stored = stored.copies[masker]
        file = provenance.file if masked.data is stored.data else None
        return masked._replace(provenance=replace(provenance, tools=rules, file=file))

    async def outcome(self, caller: Caller, outcome: Outcome, *, viewed: bool = True) -> Outcome:
        """Returns a stored outcome with the present masks applied, or a refusal that still says whether the call ran.

        Args:
            caller: Who is to get the outcome.
            outcome: The outcome as it was stored.
            viewed: Whether its text is what the model will read. Otherwise the view stage has yet to write that.
        """
        names = tools_behind(outcome)
        if outcome.data is not None or outcome.media or outcome.handle:
            try:
                await self.require_grants(caller, names)
            except CallError as error:
                refusal = Outcome.refusal(CallError(error.code, error.message, executed=outcome.executed))
                refusal.add_caveats(each for each in outcome.caveats if each.kind == "replayed")
                return replace(refusal, tool=outcome.tool, trace_id=outcome.trace_id, task=outcome.task)
        masker = self._masks.model_masker(self._called([*names, *(step.tool for step in outcome.steps)]))
        return await run_in_thread(self._masked_outcome, caller, outcome, masker, viewed) if masker else outcome

    async def value(self, caller: Caller, tool: str, value: Json) -> Json:
        """Returns a tool's earlier result with the present masks applied, or `value` itself if nothing changes.

        Raises:
            CallError: The tool's grant has been withdrawn.
        """
        await self.require_grants(caller, [tool])
        masker = self._masks.model_masker(self._called([tool]))
        return await run_in_thread(masker.apply, value) if masker else value

    async def require_grants(self, caller: Caller, names: Iterable[str]) -> None:
        """Refuses unless the caller is granted each tool. The program that owns Reach needs no grants."""
        for name in names:
            await self._listed(name)
            tool = self._catalog.named(name)
            if caller.agent is not None and not (self._allows(caller, tool) if tool else name in _BUILT_IN):
                raise CallError("forbidden", f"The result is withheld, because you may no longer use {name}.")

    async def require_unchanged(self, caller: Caller, provenance: Provenance) -> None:
        """Refuses to go on with data that cannot be masked again, if it has since lost a grant or gained a mask."""
        await self.require_grants(caller, provenance.granted)
        if self._has_newer_masks(provenance):
            raise CallError("forbidden", "The operator has added a mask to data that was read before the pause.")

    def _has_newer_masks(self, provenance: Provenance) -> bool:
        tools = self._masks.tools(provenance.tools)
        return any(self._masks.rules(tool).difference(provenance.tools.get(tool.name, ())) for tool in tools)

    def _assumed(self, name: str) -> Provenance:
        """Returns the provenance to assume for a result that was stored with only the name of its tool."""
        if name == ASSIGNED:
            return Provenance()
        if name in _BUILT_IN:
            # An earlier version of Reach stored it, and it may hold any tool's data.
            return Provenance({each: [] for each in self._catalog.tools})
        tool = self._catalog.named(name)
        return Provenance({tool.name if tool else name: []}, {name})

    def _called(self, names: Iterable[str]) -> list[Tool]:
        """Returns the named tools, and the tools that any saved plans among them call."""
        tools = self._masks.tools(names)
        for tool in tools:
            tools += [inner for inner in self._masks.tools(tool.adapter.calls) if inner not in tools]
        return tools

    def _masked_outcome(self, caller: Caller, stored: Outcome, masker: Masker, viewed: bool) -> Outcome:
        # Each step's result follows only the masks of its own tool, as it did when the plan ran.
        by_step = stored.tool == RUN_PLAN and stored.steps and isinstance(stored.data, dict)
        outcome = replace(stored, data=None if by_step else stored.data, error=stored.error and replace(stored.error))
        changed = mask_outcome(Call(caller, "", {"result": stored.data}), outcome, masker)
        outcome.steps = [
            replace(step, error=step.error and replace(step.error, message=masker.apply(step.error.message)))
            for step in stored.steps
        ]
        if by_step:
            own = {step.id: self._masks.model_masker(self._called([step.tool])) for step in stored.steps}
            outcome.data = {id: each.apply(data) if (each := own.get(id)) else data for id, data in stored.data.items()}
        if outcome.data != stored.data:
            changed = True
            if stored.ok:
                outcome.text = _text_of(outcome) if viewed else ""
        if changed:
            outcome.add_caveats([VALUES_MASKED])
            outcome.text = with_caveats(outcome) if viewed else outcome.text
        return outcome


def _masked_again(stored: Stored, masker: Masker) -> Stored:
    data = masker.apply(stored.data)
    words = stored.words and masker.apply(stored.words, masker.echoes(stored.data))
    if data is stored.data and words is stored.words:
        return stored._replace(copies={})
    caveats = merged([rewritten_caveat(each, masker.apply) for each in stored.caveats], [VALUES_MASKED])
    return stored._replace(data=data, words=words, caveats=tuple(caveats), copies={})


def _text_of(outcome: Outcome) -> str:
    """Writes a new text for an outcome, since a newly masked field's values cannot be found in its stored text."""
    text = codec.as_text(readable(outcome.data))
    if len(text) <= _LONGEST_TEXT:
        return text
    rest = f" Get the rest with read_result, handle {outcome.handle}." if outcome.handle else ""
    return f"{text[:_LONGEST_TEXT]}\n[This is only the start of the result.{rest}]"
