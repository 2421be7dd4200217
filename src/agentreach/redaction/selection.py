"""Chooses the masks that apply to a call or to stored data, for the model and for the audit log."""

import threading
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from cachetools import LRUCache

from agentreach.config.settings import Settings
from agentreach.core.call import Call
from agentreach.core.provenance import Provenance
from agentreach.core.spec import Mask
from agentreach.core.tool import Catalog, Tool
from agentreach.redaction.masks import MASKED, Masker
from agentreach.redaction.withheld import is_withheld

_NO_RULES = frozenset[str]()


class Maskers(NamedTuple):
    """The masker for each of the two readers, or None where no mask applies to that reader."""

    model: Masker | None
    record: Masker | None


class MaskSelector:
    """Returns maskers for the masks that are in force now, and caches them.

    Args:
        settings: The settings, whose `mask` applies to every tool.
        catalog: Gives each tool's current masks, which may change while a call runs.
    """

    def __init__(self, settings: Settings, catalog: Catalog) -> None:
        self._catalog = catalog
        self._making = threading.Lock()
        self._known_readers: tuple[object, object, set[str]] = None, None, set()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Takes the masks for every tool from new settings, and drops the cached maskers."""
        self._masks = settings.mask
        self._made: LRUCache[tuple[tuple[Tool, ...], frozenset[str]], Maskers] = LRUCache(1024)
        self._global = _maskers_for(settings.mask)
        self._everywhere = self._global if settings.mask else None

    def of_call(self, call: Call) -> Maskers | None:
        """Returns the maskers for a call, or None if no mask applies."""
        if call.resolved and not call.tool.spec.mask and call.provenance is None and not call.masked_as:
            return self._everywhere
        return self._all_maskers(call)

    def after_call(self, call: Call, before: Maskers | None) -> Maskers | None:
        """Returns the maskers for a call that has run, since a mask may have been added while the call ran."""
        current = self._catalog.named(call.tool.name)
        may_apply = before or self._everywhere or call.provenance or (current and current.spec.mask)
        return self._all_maskers(call) if may_apply else None

    def tools(self, names: Iterable[str]) -> list[Tool]:
        """Returns the tools that now have these names, and skips names that no tool has."""
        return list(dict.fromkeys(filter(None, map(self._catalog.named, names))))

    def rules(self, tool: Tool) -> frozenset[str]:
        """Returns the rules that hide values in a tool's results from the model."""
        masker = self.model_masker([tool]) if self._everywhere or tool.spec.mask else None
        return masker.rules if masker else _NO_RULES

    def model_masker(self, tools: Iterable[Tool]) -> Masker | None:
        """Returns the model's masker for these tools' masks and the global masks, or None if no mask applies."""
        return self._maskers_of(tuple(tool for tool in tools if tool.spec.mask)).model

    def record_masker(self, provenance: Provenance) -> Masker | None:
        """Returns the audit log's masker for data of this provenance, or None if no mask applies."""
        return self._maskers_of(self._with_masks(provenance.tools), _fields_of(provenance)).record

    def hides_from_record(self) -> bool:
        """Says whether any mask, of any tool, hides values from the record."""
        return not self._readers().isdisjoint(("record", "both"))

    def hides_from_record_alone(self) -> bool:
        """Says whether any mask, of any tool, hides values from the record that the model may see."""
        return "record" in self._readers()

    def masks_arguments(self, call: Call) -> bool:
        """Says whether a mask may hide part of a call's arguments from the audit."""
        has_own = call.resolved and call.tool.spec.mask
        return bool(self._masks or has_own or (call.provenance and call.provenance.private) or is_withheld(call))

    def masking_tools(self, call: Call) -> tuple[Tool, ...]:
        """Returns the tools with masks among the call's own tool and those that its data came from."""
        return self._own_tools(call, *call.masked_as, *(call.provenance.tools if call.provenance else ()))

    def _readers(self) -> set[str]:
        """Returns whom the masks hide values from. That is worked out again once the tools or the settings change."""
        tools, masks = self._catalog.everything, self._masks
        known_tools, known_masks, readers = self._known_readers
        if known_tools is not tools or known_masks is not masks:
            readers = {mask.hide_from for mask in chain(masks, *(tool.spec.mask for tool in tools.values()))}
            self._known_readers = tools, masks, readers
        return readers

    def _all_maskers(self, call: Call) -> Maskers | None:
        """Returns the maskers for a call, or None if no mask applies.

        The model's masker has the tool's own masks. The record's masker also has the masks of every tool that the
        call's data came from.
        """
        if self._has_no_masks_of_its_own(call):
            return self._everywhere
        if call.resolved and not (call.provenance or call.masked_as):
            return self._maskers_of(self._own_tools(call))
        masking, fields = self.masking_tools(call), _fields_of(call.provenance) if call.provenance else _NO_RULES
        return Maskers(self._maskers_of(self._own_tools(call)).model, self._maskers_of(masking, fields).record)

    def _has_no_masks_of_its_own(self, call: Call) -> bool:
        """Says whether only the masks for every tool apply. Each step of a plan asks this several times."""
        if call.resolved and call.tool.spec.mask:
            return False
        names, named = [call.tool.name if call.resolved else call.name, *call.masked_as], self._catalog.named
        if source := call.provenance:
            if source.fields or source.private or source.withheld:
                return False
            names += source.tools
        for name in names:  # noqa: SIM110 (a generator costs as much again)
            if (tool := named(name)) and tool.spec.mask:
                return False
        return True

    def _own_tools(self, call: Call, *others: str) -> tuple[Tool, ...]:
        """Returns the call's tool as it was resolved and as it is now, and `others`, keeping those that have masks.

        A call that was refused before it was resolved is looked up by name.
        """
        current = self._with_masks((call.tool.name if call.resolved else call.name, *others))
        return tuple(dict.fromkeys((call.tool, *current))) if call.resolved and call.tool.spec.mask else current

    def _with_masks(self, names: Iterable[str]) -> tuple[Tool, ...]:
        """Returns the tools that now have these names and have masks."""
        masking = [tool for tool in map(self._catalog.named, names) if tool and tool.spec.mask]
        return tuple(dict.fromkeys(masking)) if masking else ()

    def _maskers_of(self, tools: tuple[Tool, ...], fields: frozenset[str] = _NO_RULES) -> Maskers:
        """Returns cached maskers for these tools. `fields` are further names to mask from the record."""
        if not (tools or fields):
            return self._global
        with self._making:
            if (tools, fields) not in self._made:
                masks = [*self._masks, *(mask for tool in tools for mask in tool.spec.mask)]
                masks += [Mask.model_validate({"fields": sorted(fields), "from": "record"})] if fields else []
                self._made[tools, fields] = _maskers_for(masks)
            return self._made[tools, fields]


def _maskers_for(masks: Sequence[Mask]) -> Maskers:
    """Where both readers have the same masks, they get the same masker, so that a result is masked only once."""
    model, record = ([mask for mask in masks if mask.hide_from in (reader, "both")] for reader in Maskers._fields)
    for_model = Masker(model) if model else None
    return Maskers(for_model, for_model if record == model else Masker(record) if record else None)


def _fields_of(provenance: Provenance) -> frozenset[str]:
    """Returns the field names to mask from the record of data with this provenance.

    Private values need a masker even if their mask has since been removed, so a dummy name is returned for them.
    """
    return frozenset(provenance.fields or ([MASKED] if provenance.private or provenance.withheld else ()))
