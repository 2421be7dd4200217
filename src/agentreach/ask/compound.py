"""Works out the plan that a compound request means, without running the plan.

A request is compound when its clauses ask for different tools, or when it has a word for each of several tools whose
lists, objects or files fit into one chain. The LLM, if there is one, writes the steps, and its values are checked
against the sentence. Otherwise an argument takes an earlier result only where exactly one part of one `output` fits: by
name and type, or else as the only list, object, file path, email address, phone number or URL.
"""

from typing import NamedTuple

from agentreach.ask.clauses import Clause, clauses
from agentreach.ask.draft import SHORTLIST, Draft, Drafter, left_over
from agentreach.ask.linking import chain, links, spoken_of
from agentreach.ask.llm import propose
from agentreach.base_session import BaseSession
from agentreach.core.errors import CallError
from agentreach.core.outcome import Candidate, Found
from agentreach.core.tool import Tool
from agentreach.llm import Llm, LlmError
from agentreach.plans.missing import complete
from agentreach.plans.steps import parse, source, sources
from agentreach.results import references
from agentreach.text import paths
from agentreach.util.schema_paths import shape_at
from agentreach.util.threads import run_in_thread


class _Part(NamedTuple):
    """A part of the sentence, and the tool that the part clearly asks for, if there is one."""

    clause: Clause
    tool: str | None


class Composer:
    """Drafts the steps for one sentence, starting from the tools that a search for the whole sentence found."""

    def __init__(self, session: BaseSession, text: str, found: Found) -> None:
        self._session, self._text, self._found = session, text, found
        self._tools = session.engine.grants.visible(session.caller)
        self._candidates = {each.name: each for each in found.candidates if each.name in self._tools}
        self._own: dict[str, Tool] = {}
        self._parts: list[_Part] = []
        self._chain: list[Tool] = []

    async def is_compound(self) -> bool:
        """Returns whether the sentence may ask for several calls. Call this before `by_llm` or `by_rules`."""
        pieces = await run_in_thread(clauses, self._text)
        for clause in pieces if len(pieces) > 1 else ():
            self._add(_Part(clause, await self._tool_for(self._text[clause.start : clause.end])))
        named = await run_in_thread(spoken_of, self._text, [self._tools[name] for name in self._candidates])
        self._chain = await run_in_thread(chain, named[: 2 * SHORTLIST]) if len(named) > 1 else []
        self._own = await self._session.engine.discovery.pinned(self._session.caller, self._candidates)
        return bool(self._chain or len(self._parts) > 1)

    async def by_llm(self, llm: Llm) -> list[Draft]:
        """Has the LLM draft the steps. Raises LlmError if the steps do not fit together."""
        drafter = self._drafter(self._text, list(self._candidates))
        shown = {
            name: (tool.spec.description, takes, tool.spec.output) for name, (tool, takes) in drafter.shortlist.items()
        }
        proposed = await propose(llm, self._text, shown, drafter.locale.now)
        written = [{"id": step.id, "tool": step.tool, "arguments": step.arguments or {}} for step in proposed]
        try:
            steps = parse(written) if written else []
            outputs = {step.id: self._tools[step.tool].spec.output or {} for step in steps}
            for reference in references.found_in([step.arguments for step in steps]):
                name, path = source(reference)
                if name not in outputs or len(reference) > 1:
                    raise LlmError("the LLM's plan refers to something that is not a step's result")
                shape_at(outputs[name], paths.parse(path))
        except CallError:
            raise LlmError("the LLM's steps do not fit together") from None
        drafts = await run_in_thread(
            lambda: [drafter.checked(step.tool, step.arguments, refers=True) for step in steps]
        )
        in_turn = any(part.clause.sure for part in self._parts)
        for index, (draft, step) in enumerate(zip(drafts, steps, strict=True)):
            draft.id, draft.after = step.id, [steps[index - 1].id] if index and in_turn else []
        return drafts

    def by_rules(self) -> list[Draft] | None:
        """Drafts the steps. Returns None for a single request, and an empty list if a part has no clear tool."""
        asked = [part.tool for part in self._parts]
        names = [tool.name for tool in self._chain]
        covered = all(part.tool in names or not (part.tool or part.clause.sure) for part in self._parts)
        if names and covered and (len(names) > len(asked) or None in asked):
            drafts = self._linked([(name, self._text) for name in names], bulk=True)
            drafter = self._drafter(self._text, names)
            unused = set.intersection(*(set(drafter.extracted(name).unused) for name in names))
            drafts[0].warnings = left_over(sorted(unused))
            return drafts
        if len(asked) < 2:
            return None
        if None in asked:
            return []
        drafts = self._linked([(str(tool), self._text[start:end]) for (start, end, _), tool in self._parts], bulk=False)
        # A clause that gives a tool nothing of what it needs is more likely background than a request.
        idle = any(draft.missing and not draft.arguments for draft in drafts)
        return None if idle and self._found.confident and not any(part.clause.sure for part in self._parts) else drafts

    async def _tool_for(self, words: str) -> str | None:
        found = await self._session.engine.router.find(self._session.caller, words, SHORTLIST)
        granted = {each.name: each for each in found.candidates if each.name in self._tools}
        self._candidates |= dict(list(granted.items())[:3])
        favourite = Drafter(self._session, words, found, {}).favourite
        return favourite if favourite in self._tools else None

    def _add(self, part: _Part) -> None:
        """Adds a part. A part that names no new tool continues the last, unless a word such as "then" leads it."""
        last = self._parts[-1] if self._parts else None
        if last and not part.clause.sure and (last.tool is None or part.tool in (None, last.tool)):
            self._parts[-1] = _Part(last.clause._replace(end=part.clause.end), last.tool or part.tool)
        else:
            self._parts.append(part)

    def _linked(self, requests: list[tuple[str, str]], *, bulk: bool) -> list[Draft]:
        """Drafts a step for each tool and its text, and links the steps through their results.

        With `bulk`, each tool reads the whole sentence, in which a file's name may be meant for another tool.
        """
        drafts: list[Draft] = []
        for name, request in requests:
            drafter = self._drafter(request, [name])
            draft, shown = drafter.fill(name), drafter.shortlist[name].input
            earlier = {each.id: self._tools[each.tool] for each in drafts}
            taken = {id for each in drafts for id in sources(each.arguments)}
            unset = [each for each in shown.get("properties", ()) if bulk or each not in draft.arguments]
            # An optional argument takes only a result that would otherwise go nowhere.
            found = links(shown, unset, {id: tool for id, tool in earlier.items() if id not in taken}, bulk=True)
            found = {each: reference for each, reference in found.items() if each not in draft.missing}
            needed = links(shown, draft.missing, earlier, bulk=bulk)
            found = {each: reference for each, reference in found.items() if reference not in needed.values()} | needed
            linked = draft.arguments | {each: {references.KEY: reference} for each, reference in found.items()}
            draft.arguments, draft.missing = complete(linked, shown)
            draft.id, draft.request = f"s{len(drafts) + 1}", self._text
            draft.warnings = [] if bulk else draft.warnings
            if drafts and not bulk and self._parts[len(drafts)].clause.sure:
                draft.after = list(earlier)
            drafts.append(draft)
        return drafts

    def _drafter(self, words: str, names: list[str]) -> Drafter:
        return Drafter(self._session, words, Found([Candidate(name, 0) for name in names], confident=False), self._own)
