"""Works out the plan that a compound request means, without running it.

Which earlier result an argument takes, where the schemas allow exactly one answer.

Where a sentence may pass from one request to the next.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from agentreach.ask.draft import SHORTLIST, Draft, Drafter, left_over
from agentreach.ask.llm import propose
from agentreach.ask.mentions import mentions, words
from agentreach.ask.slots import Slot
from agentreach.base_session import BaseSession
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError
from agentreach.core.outcome import Candidate, Found
from agentreach.core.tool import Tool
from agentreach.llm import Llm, LlmError
from agentreach.plans.missing import complete
from agentreach.plans.plan import parse, source, sources
from agentreach.results import paths, references
from agentreach.text.words import spaced, terms
from agentreach.util.schema_outline import plain
from agentreach.util.schema_paths import shape_at
from agentreach.util.threads import run_in_thread

_MOST = 12
_JOINT = re.compile(
    r"(?P<sure>[,，;；.。]?\s{0,9}(?:\b(?:and )?(?:then|after that|afterwards|finally)\b"
    r"|然后|接着|随后|最后再),?|[,，;；。]\s*再)"
    r"|[,，;；。\n]\s*(?:and\b|并且?)?|\.\s|\band\b|(?<![合兼吞])并(?![发行不非])且?",
    re.IGNORECASE,
)


class Clause(NamedTuple):
    start: int
    end: int
    sure: bool
    """Whether a word such as "then" leads it. What follows a comma or "and" may only continue the one before."""


def clauses(sentence: str) -> list[Clause]:
    """No value is split, nor anything in quotes. A text with very many is a message or data, and stays whole."""
    joints = list(_JOINT.finditer(sentence))
    values = [value for value in mentions(sentence) if value.kind != "name"] if joints else []
    inside = {at for value in values for at in range(value.start, value.end)}
    found, start, sure = [], 0, False
    for joint in joints:
        if joint.start() not in inside:
            if sentence[start : joint.start()].strip():
                found.append(Clause(start, joint.start(), sure))
                sure = False
            start, sure = joint.end(), sure or bool(joint["sure"])
    if sentence[start:].strip():
        found.append(Clause(start, len(sentence), sure))
    return found if 0 < len(found) <= _MOST else [Clause(0, len(sentence), False)]


_DEEPEST = 2
_BULK = frozenset({"array", "object", "path"})
_TELLING = _BULK | {"email", "phone", "url"}
_FILE = re.compile(r"\b(path|attachment)\b|附件|路径", re.IGNORECASE)


class _OutputPart(NamedTuple):
    """An argument, or a part of a result."""

    name: str
    schema: JsonObject
    root: JsonObject

    @property
    def kind(self) -> str | None:
        declared, about = self.schema.get("type"), self.schema.get("description", "")
        if declared != "string":
            return declared
        kind = Slot((self.name,), self.schema, about, True, False).kind
        return "path" if kind == "text" and _FILE.search(f"{spaced(self.name)} {about}") else kind


def links(
    schema: JsonObject, open_names: Collection[str], earlier: Mapping[str, Tool], *, bulk: bool
) -> dict[str, str]:
    """A reference for each of these arguments that one part of one step's output fits, and no other argument.

    With `bulk`, only lists, objects and files count: what nobody would spell out in a sentence.
    """
    offered = [(id, path, part) for id, tool in earlier.items() for path, part in _parts(tool)]
    found = {}
    for name, declared in plain(schema, schema).get("properties", {}).items():
        wanted = _OutputPart(name, plain(declared, schema), schema)
        if name not in open_names or (bulk and wanted.kind not in _BULK):
            continue
        fitting = [(id, path, part) for id, path, part in offered if _fits(part, wanted)]
        named = [each for each in fitting if _same_name(each[2], earlier[each[0]], name)]
        alike = [each for each in fitting if each[2].kind == wanted.kind and wanted.kind in _TELLING]
        if len(matches := named or alike) == 1:
            found[name] = ".".join((matches[0][0], *matches[0][1]))
    uses = Counter(found.values())
    return {name: reference for name, reference in found.items() if uses[reference] == 1}


def spoken_of(sentence: str, tools: Collection[Tool]) -> list[Tool]:
    """The tools for which the sentence has a word that describes none of the others."""
    said = set(terms(re.sub(r"[!-~]+@[!-~]+", " ", sentence)).words)
    shared = {tool: said & set(terms(f"{spaced(tool.name)} {tool.spec.description}").words) for tool in tools}
    counts = Counter(word for own in shared.values() for word in own)
    return [tool for tool, own in shared.items() if any(counts[word] == 1 for word in own)]


def chain(tools: list[Tool]) -> list[Tool]:
    """The one longest run of these tools in which each one's list, object or file goes into a later one."""

    def feeding(tool: Tool, taken: list[Tool]) -> list[Tool]:
        others = {str(index): other for index, other in enumerate(tools) if other not in (*taken, tool)}
        schema, run = tool.spec.input, list[Tool]()
        for reference in links(schema, schema.get("properties", ()), others, bulk=True).values():
            run += feeding(others[reference.partition(".")[0]], [*taken, tool])
        return list(dict.fromkeys([*run, tool]))

    runs = sorted((feeding(tool, []) for tool in tools), key=len, reverse=True)
    return runs[0] if len(runs) > 1 and len(runs[0]) > len(runs[1]) else []


def _parts(tool: Tool) -> Iterator[tuple[tuple[str, ...], _OutputPart]]:
    """Not those within lists: which item is meant would be a guess."""
    root = tool.spec.output or {}
    queue: list[tuple[tuple[str, ...], JsonObject]] = [((), {"description": tool.spec.description} | plain(root, root))]
    for path, node in queue:
        yield path, _OutputPart(path[-1] if path else "", node, root)
        if len(path) < _DEEPEST:
            fields = node.get("properties", {}).items()
            queue += [((*path, name), plain(inner, root)) for name, inner in fields if re.fullmatch(r"[\w-]+", name)]


def _same_name(part: _OutputPart, provider: Tool, name: str) -> bool:
    """`customer_id` is also the `id` that `find_customer` gives."""
    own, asked = words(part.name), words(name)
    return bool(own) and asked[-len(own) :] == own and set(asked[: -len(own)]) <= set(words(provider.name))


def _fits(part: _OutputPart, wanted: _OutputPart) -> bool:
    have, need = part.schema, wanted.schema
    if have.get("type") != need.get("type") and (have.get("type"), need.get("type")) != ("integer", "number"):
        return False
    if have.get("type") == "array":
        have, need = plain(have.get("items"), part.root), plain(need.get("items"), wanted.root)
        if "type" in have and "type" in need and have["type"] != need["type"]:
            return False
    return "properties" not in have or have["properties"].keys() >= set(need.get("required", ()))


class _Part(NamedTuple):
    """A stretch of the sentence, and the tool that it clearly asks for, if there is one."""

    clause: Clause
    tool: str | None


class Composer:
    """For one sentence, of which `found` is the search."""

    def __init__(self, session: BaseSession, text: str, found: Found) -> None:
        self._session, self._text, self._found = session, text, found
        self._tools = session.engine.grants.visible(session.caller)
        self._candidates = {each.name: each for each in found.candidates if each.name in self._tools}
        self._own: dict[str, Tool] = {}
        self._parts: list[_Part] = []
        self._chain: list[Tool] = []

    async def is_compound(self) -> bool:
        """Whether the sentence may ask for several calls."""
        pieces = await run_in_thread(clauses, self._text)
        for clause in pieces if len(pieces) > 1 else ():
            self._add(_Part(clause, await self._tool_for(self._text[clause.start : clause.end])))
        named = await run_in_thread(spoken_of, self._text, [self._tools[name] for name in self._candidates])
        self._chain = await run_in_thread(chain, named[: 2 * SHORTLIST]) if len(named) > 1 else []
        self._own = await self._session.engine.discovery.pinned(self._session.caller, self._candidates)
        return bool(self._chain or len(self._parts) > 1)

    async def by_llm(self, llm: Llm) -> list[Draft]:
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
        """None if it is one request after all, and empty if a part of it has no clear tool."""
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
        """What names no new tool continues the request before it, unless a word such as "then" sets it apart."""
        last = self._parts[-1] if self._parts else None
        if last and not part.clause.sure and (last.tool is None or part.tool in (None, last.tool)):
            self._parts[-1] = _Part(last.clause._replace(end=part.clause.end), last.tool or part.tool)
        else:
            self._parts.append(part)

    def _linked(self, requests: list[tuple[str, str]], *, bulk: bool) -> list[Draft]:
        """With `bulk` each tool reads the whole sentence, where a file's name may be meant for another."""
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
