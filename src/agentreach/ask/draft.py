"""Works out the call that a sentence means, without making it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec import Struct

from agentreach.ask.extraction import Extracted, bare_answer, extract, only_values
from agentreach.ask.grounding import Grounding
from agentreach.ask.llm import choose
from agentreach.ask.slots import merged
from agentreach.base_session import BaseSession
from agentreach.core.codec import JsonObject
from agentreach.core.outcome import Found
from agentreach.core.tool import Tool
from agentreach.llm import Llm
from agentreach.plans.missing import complete
from agentreach.text.reading import Locale
from agentreach.util.threads import run_in_thread

SHORTLIST = 5

_LIKELY = 0.5
_CLEAR_LEAD = 5


class Draft(Struct):
    """A call that may still lack arguments."""

    tool: str
    request: str
    """Everything that the user has said towards it."""
    arguments: JsonObject
    missing: dict[str, JsonObject]
    """The schema of each missing argument, by its path."""
    warnings: list[str]
    id: str = ""
    """Set for a step of a plan, as is `after`."""
    after: list[str] = []


class _Shown(NamedTuple):
    tool: Tool
    input: JsonObject


def left_over(values: list[str]) -> list[str]:
    """Returns a warning that names the values that no argument took, if there are any."""
    return [f"No argument took: {', '.join(values)[:200]}."] if values else []


def _leads(found: Found, name: str) -> bool:
    scores = {tool.name: tool.score for tool in found.candidates}
    return scores.pop(name) >= max(_LIKELY, _CLEAR_LEAD * max(scores.values(), default=0))


class Drafter:
    """Drafts the call for one sentence, which may also supply what an earlier, waiting draft lacks."""

    def __init__(
        self, session: BaseSession, text: str, found: Found, own: Mapping[str, Tool], waiting: Draft | None = None
    ) -> None:
        """`own` has the tools that the session keeps in an earlier version."""
        engine, caller = session.engine, session.caller
        visible = engine.grants.visible(caller)
        self._text = text
        self.locale = Locale(caller.context, engine.store.clock.now())
        self._waiting = waiting if waiting and waiting.tool in visible else None
        names = [tool.name for tool in found.candidates[: 1 if found.confident else None] if tool.name in visible]
        self._sure = names[0] if names and found.confident else None
        # An operator who has set how sure search must be is taken at their word.
        lenient = "confidence" not in engine.settings.routing.model_fields_set
        self._likely = names[0] if lenient and names and _leads(found, names[0]) else None
        if not self._sure and len(visible) <= 2 * SHORTLIST:
            # Search may miss what an LLM would see, as across languages, and so few tools cost it little to read.
            names += [name for name, tool in visible.items() if engine.registry.online(tool)]
        if self._waiting:
            names.insert(0, self._waiting.tool)
        tools = [own.get(name) or visible[name] for name in names]
        self.shortlist = {tool.name: _Shown(tool, engine.grants.input_for(caller, tool)) for tool in tools}

    @property
    def favourite(self) -> str | None:
        """The tool that search is sure of, or that clearly leads the other candidates."""
        return self._sure or self._likely

    async def by_llm(self, llm: Llm) -> Draft | None:
        """Has the LLM draft the call. Returns None if no one tool is clearly meant."""
        request = self._text
        if waiting := self._waiting:
            asked = f"{waiting.tool} still needed {', '.join(waiting.missing)}"
            request = f"{waiting.request}\n({asked}. The user then gave that, or made a new request:)\n{request}"
        tools = {name: (tool.spec.description, shown) for name, (tool, shown) in self.shortlist.items()}
        name, given = await choose(llm, request, tools, self.locale.now)
        return await run_in_thread(self.checked, name, given) if name else None

    def checked(self, name: str, given: JsonObject, *, refers: bool = False) -> Draft:
        """Drafts a call from the LLM's arguments, without invented values. Rules add missing required values."""
        ruled = self.fill(name)
        grounding = Grounding(ruled.request, self.shortlist[name].input, self.locale, refers=refers)
        kept = grounding.keep(given)
        earlier = self._waiting.arguments if self._waiting and self._waiting.tool == name else {}
        draft = self._draft(name, ruled.request, merged(earlier, kept), [])
        if draft.missing:
            draft = self._draft(name, ruled.request, merged(ruled.arguments, draft.arguments), [])
        draft.warnings += dict.fromkeys(grounding.warnings)
        return draft

    def by_rules(self) -> Draft | None:
        """Drafts the call without an LLM. Returns None if no one tool is clearly meant."""
        waiting, sure = self._waiting, self._sure or self._confirmed_by_values()
        if waiting is None or (sure and sure != waiting.tool and not self._only_answers(waiting)):
            return self.fill(sure) if sure else None
        draft = self.fill(waiting.tool)
        return draft if sure or draft.arguments != waiting.arguments else None

    def _confirmed_by_values(self) -> str | None:
        """Returns the leading candidate, if the sentence's values are exactly those that the tool takes."""
        if self._likely is None:
            return None
        found = self.extracted(self._likely)
        _, missing = complete(found.arguments, self.shortlist[self._likely].input)
        return self._likely if found.used and not (found.unused or missing) else None

    def _only_answers(self, waiting: Draft) -> bool:
        """Returns whether the sentence only answers a question, as "order A1" may, though it names a tool."""
        return only_values(self._text, self.extracted(waiting.tool, waiting.missing), waiting.missing)

    def fill(self, name: str) -> Draft:
        """Drafts a call to the named tool by rules, and keeps the arguments of a waiting draft for that tool."""
        shown = self.shortlist[name].input
        waiting = self._waiting if self._waiting and self._waiting.tool == name else None
        found = self.extracted(name, waiting.missing if waiting else ())
        unused = left_over(found.unused)
        if waiting is None:
            return self._draft(name, self._text, found.arguments, unused)
        request = f"{waiting.request}\n{self._text}"
        topics = " ".join(f"{tool.name} {tool.spec.description}" for tool, _ in self.shortlist.values())
        bare = bare_answer(self._text, shown, waiting.missing, found, f"{waiting.request} {topics}")
        return self._draft(name, request, merged(waiting.arguments, bare or found.arguments), [] if bare else unused)

    def extracted(self, name: str, awaited: Collection[str] = ()) -> Extracted:
        """Returns the arguments that the sentence gives for the named tool."""
        tool, shown = self.shortlist[name]
        return extract(self._text, shown, tool.spec.normalize, self.locale, awaited)

    def _draft(self, name: str, request: str, arguments: JsonObject, warnings: list[str]) -> Draft:
        return Draft(name, request, *complete(arguments, self.shortlist[name].input), warnings)
