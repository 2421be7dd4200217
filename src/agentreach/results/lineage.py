"""Follows data from the tool that returned it into later calls, so that masked values stay out of the audit log.

A mask recognises a value by the name of its field, but a reference or a query can put the value under another name. So
each selection from a result is repeated on a masked copy of that result. The values that differ between the two
selections are called private, and are masked wherever they appear.

A value that is masked from the record stays off it when `$from`, a saved `read`, a plan's step or a Python tool passes
it on under another name. So does a figure that a query computes from it, such as `sum(salary)`. Reach cannot follow a
value that the model reads and then types into a later call: use a pattern for that, or mask it from the model too.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from agentreach.core.call import Call
from agentreach.core.codec import Json, rewritten
from agentreach.core.errors import CallError
from agentreach.core.nesting import above, provenance_of, provenances
from agentreach.core.outcome import Outcome
from agentreach.core.provenance import Provenance
from agentreach.core.spec import field_key
from agentreach.files.fields import declared_fields
from agentreach.files.selection import file_to_keep
from agentreach.redaction.masks import MASKED, SHORTEST_ECHO, matchers_for, repeated_in, scalars
from agentreach.redaction.selection import MaskSelector
from agentreach.util.threads import run_in_thread


def may_take_private(call: Call) -> bool:
    """Returns whether the call's arguments may hold values that are masked from the record under other names."""
    return any(each.private or each.seen for each in provenances(call))


class Lineage:
    """Tracks the provenance of calls and results: which tools their data came from, and which values are private.

    Args:
        masks: Knows each tool's masks.
    """

    def __init__(self, masks: MaskSelector) -> None:
        self._masks = masks
        self.record_masker = masks.record_masker

    def of_tools(self, names: Iterable[str]) -> Provenance:
        """Returns the provenance of what these tools return now. Names that are not tools' names are skipped."""
        tools = {tool.name: sorted(self._masks.rules(tool)) for tool in self._masks.tools(names)}
        return Provenance(tools, set(tools))

    def to_store(self, call: Call, outcome: Outcome, *, is_json_text: bool = False) -> Provenance | None:
        """Returns the provenance to store with a call's result, or None if the tool's name is all that is needed."""
        is_own = call.resolved and call.provenance is None and not outcome.steps and outcome.tool == call.tool.name
        declared = call.tool.derived(declared_fields) if call.resolved else frozenset[str]()
        if is_own and not (self._masks.rules(call.tool) or outcome.file or declared or is_json_text):
            return None
        name = call.tool.name if call.resolved else call.name
        own = self.of_tools([name, *tools_behind(outcome)])
        if call.provenance:
            own.absorb(call.provenance, grants=True)
        own.file, own.base64_fields, own.is_json_text = file_to_keep(outcome), declared, is_json_text
        own.derived = bool(own.tools.keys() - {name})
        return own

    def masked_copy(self, value: Json, provenance: Provenance, beside: Json = None) -> Json:
        """Returns `value` as the audit log may store it, or `value` itself if nothing is masked.

        Args:
            value: The data or text to mask.
            provenance: Where the value came from.
            beside: The data that came with `value`, if `value` is a back end's text that may repeat the data.
        """
        masker, private = self._masks.record_masker(provenance), provenance.private
        if masker and beside is not None and beside is not value:
            private = private | masker.field_values(beside)
        if private:
            value = rewritten(value, lambda item, _: MASKED if _is_among(item, private) else item)
        return masker.apply(value, matchers_for(private)) if masker else value

    def private_values(self, selected: Json, from_masked: Json, provenance: Provenance) -> set[str]:
        """Returns the values that a query took from masked fields, and that no mask would find under their new names.

        Args:
            selected: What the query selected.
            from_masked: What it selected from the masked copy, or None if it failed there.
            provenance: The provenance of the data that was queried.
        """
        masker = self._masks.record_masker(provenance)
        return set(_differences(selected, masker.apply(selected) if masker else selected, from_masked))

    def quoted_values(self, value: Json, provenance: Provenance, words: Sequence[str]) -> set[str]:
        """Returns the masked field values of `value` that are quoted in `words`, a query's errors or caveats."""
        masker = self._masks.record_masker(provenance)
        return repeated_in(words, masker.field_values(value)) if masker and words else set()

    async def take(self, call: Call, source: Call, value: Json, select: Callable[[Json], Awaitable[Json]]) -> None:
        """Records the private values that one call takes from another call's data, as a step does from its plan.

        Args:
            call: The call that receives the data.
            source: The call that holds the data.
            value: The data.
            select: Selects the part of the data that `call` receives.
        """
        known = provenance_of(source)
        if not self._masks.record_masker(known):
            return
        if (masked := await run_in_thread(self.masked_copy, value, known)) is value:
            return
        try:
            from_masked = await select(masked)
        except CallError:
            from_masked = None
        private = await run_in_thread(self.private_values, await select(value), from_masked, known)
        provenance_of(call).absorb(Provenance(private=private), grants=False)

    def mark_arguments(self, call: Call) -> None:
        """Records the private values in a call's arguments, and the names of the fields that hold them.

        Those fields are masked from then on, since repair or a normaliser may still respell the values.
        """
        inherited = set[str]().union(*(each.private | each.seen for each in provenances(above(call))))
        own = provenance_of(call)
        private, fields = own.private | repeated_in(call.arguments, inherited), set(own.fields)

        def note(item: Json, key: str) -> Json:
            if key and _is_among(item, private):
                fields.add(field_key(key))
            return item

        rewritten(call.arguments, note)
        own.private, own.fields = private, fields

    async def note_outcome(self, call: Call, outcome: Outcome, outer: Call | None) -> None:
        """Records the private values that an outcome repeats, and passes its provenance to the enclosing call."""
        said = [outcome.data, outcome.error and outcome.error.message, outcome.warnings]
        if call.provenance and call.provenance.seen:
            repeated = await run_in_thread(repeated_in, said, call.provenance.seen)
            call.provenance.private = call.provenance.private | repeated
        if outer is None:
            return
        own = self.to_store(call, outcome) or self.of_tools([call.tool.name])
        theirs = provenance_of(outer)
        theirs.absorb(own, grants=outcome.data is not None and outer.caller.agent == call.caller.agent)
        if masker := self._masks.record_masker(replace(own, fields=set())):
            seen = await run_in_thread(masker.field_values, said)
            theirs.seen = theirs.seen | {value for value in seen if len(value) >= SHORTEST_ECHO}


def tools_behind(outcome: Outcome) -> list[str]:
    """Returns the names of the tools whose results an outcome holds."""
    return [*filter(None, [outcome.tool]), *(step.tool for step in outcome.steps if step.status == "ok")]


def _is_among(item: Json, values: set[str]) -> bool:
    return not isinstance(item, dict | list) and not values.isdisjoint(scalars(item))


def _differences(clear: Json, masked: Json, expected: Json) -> Iterator[str]:
    """Yields the values of `clear` at each place where `masked` differs from `expected`."""
    if masked == expected:
        return
    if all(isinstance(each, dict) for each in (clear, masked, expected)) and clear.keys() == masked.keys():
        for key, item in clear.items():
            yield from _differences(item, masked[key], expected.get(key))
    elif all(isinstance(each, list) and len(each) == len(clear) for each in (clear, masked, expected)):
        for items in zip(clear, masked, expected, strict=True):
            yield from _differences(*items)
    elif masked != MASKED:
        yield from scalars(clear)
