"""Notices when a script's own loop has read every page of a result, so that no caveat calls the result partial."""

from agentreach.core import codec
from agentreach.core.call import Call
from agentreach.core.caveats import merged
from agentreach.core.codec import JsonObject
from agentreach.core.pages import Page
from agentreach.plans.steps import Step
from agentreach.scripts.script import Script


def follow_pages(call: Call, script: Script, step: Step, page: Page) -> None:
    """Notes the page that a step has read, and drops the page caveats of a series that is now complete.

    A series is complete if it began at the first page, left none out, reached the last, and has any stated total.
    """
    # Many loops stop only at the empty page after the last, which leaves nothing out.
    is_past_end = page.rows == [] and step.tool in script.read_to_end
    earlier = script.next_pages.pop(_key(step.tool, step.arguments), {} if page.is_first or is_past_end else None)
    if earlier is None:
        return
    rows = earlier | {step.id: len(page.rows or ())}
    if page.more or (page.more is None and page.rows != []):
        script.next_pages[_key(step.tool, step.arguments | page.arguments)] = rows
    elif sum(rows.values()) >= (page.total or 0) or (is_past_end and not earlier):
        script.read_to_end.add(step.tool)
        for id in rows:
            script.caveats[id] = [caveat for caveat in script.caveats[id] if caveat.kind != "page"]
        call.caveats = merged([caveat for caveat in call.caveats if caveat.kind != "page"], *script.caveats.values())


def _key(tool: str, arguments: JsonObject) -> str:
    return codec.digest([tool, {name: codec.as_text(value) for name, value in arguments.items()}])
