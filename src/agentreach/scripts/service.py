"""The entry point for running scripts.

A script takes an idempotency key and answers repeats as a write does, and runs on if its caller leaves. Calling a tool
again after catching `outcome_unknown` is held, like any such repeat.

If Reach dies while a script runs, the script is not resumed. A repeat with its key gets `outcome_unknown`, with the
calls that ran in `steps`. A repeat without a key has each of its writes held. A script that had written nothing just
runs again.
"""

import re
import textwrap
from functools import cache, cached_property
from importlib.util import find_spec

from agentreach.access.grants import Grants
from agentreach.arguments.stage import admit
from agentreach.audit.reader import StoredAudit, newest
from agentreach.config.access import AgentSettings
from agentreach.config.settings import ScriptSettings
from agentreach.core.adapter import Environment
from agentreach.core.builtin_names import RUN_CODE
from agentreach.core.call import HOLD_ASKED_FOR, Call
from agentreach.core.errors import CallError, ConfigError
from agentreach.core.outcome import Outcome
from agentreach.core.spec import ToolSpec
from agentreach.core.tool import Tool
from agentreach.pipeline import Pipeline
from agentreach.plans.plan import Origin, Plan
from agentreach.plans.service import Plans, mask_as, tool_of_own
from agentreach.registry.registry import Registry
from agentreach.results.service import Results
from agentreach.results.store import check_name
from agentreach.scripts.outcomes import with_recorded_steps
from agentreach.scripts.runner import ScriptRunner
from agentreach.scripts.script import KIND, Script
from agentreach.storage.audit import AuditQuery
from agentreach.storage.store import Store

CODE_LENGTH = 100_000

_REPEAT_WAITS = 60
"""Seconds for which a repeat waits for the same script to end."""
_NAME = re.compile(r"[\w.:/-]+")


@cache
def _is_installed() -> bool:
    return find_spec("pydantic_monty") is not None


def may_run_scripts(agent: AgentSettings) -> bool:
    """Says whether the extra `code` is installed, and the agent has not turned scripts off."""
    return agent.scripts is not False and _is_installed()


class Scripts:
    """Runs scripts, and answers the repeat of a script without running the script again."""

    def __init__(
        self,
        settings: ScriptSettings,
        store: Store,
        pipeline: Pipeline,
        plans: Plans,
        registry: Registry,
        grants: Grants,
        results: Results,
        environment: Environment,
    ) -> None:
        self._pipeline = pipeline
        self._plans = plans
        self._registry = registry
        self._grants = grants
        self._environment = environment
        self._audit = StoredAudit(store)
        self._runner = ScriptRunner(settings, store, pipeline, registry, plans.paused, results)
        self.close = self._runner.close
        plans.paused.add_kind(KIND, self._runner, self._resolve)

    async def run(self, call: Call) -> Outcome:
        """Runs the script in the call's argument `code`, and returns its outcome.

        A script is journalled as one write from its first write on. Until then, running it again does no harm.
        """
        try:
            admit(call)
            self._check(call)
        except CallError as error:
            return await self._pipeline.refuse(call, error)
        call.tool, call.resolved = self._tool, True
        # The code is on record even if it never gets to call the tools that it names.
        names = set(_NAME.findall(call.arguments["code"]))
        mask_as(call, {tool.name: tool for tool in filter(None, map(self._registry.named, names))})
        call.stands_for = call.caller.fingerprint(RUN_CODE, call.arguments)
        outcome = await self._pipeline.around_writes(call, self._start)
        outcome.version = None
        if call.replay_of and outcome.executed == "unknown" and not outcome.steps:
            pages = newest(self._audit, AuditQuery(trace_id=call.replay_of), None)
            return with_recorded_steps(outcome, call.replay_of, [each async for page in pages for each in page.records])
        return outcome

    @cached_property
    def _tool(self) -> Tool:
        return tool_of_own(ToolSpec(name=RUN_CODE), self._environment, _REPEAT_WAITS)

    def _check(self, call: Call) -> None:
        agent = self._grants.agents.get(call.caller.agent or "")
        if agent and agent.scripts is False:
            raise CallError("forbidden", "Scripts are turned off for this agent. Call the tools themselves.")
        try:
            self._runner.sandbox()
        except ConfigError as error:
            raise CallError("tool_not_found", f"Scripts cannot run here. {error}") from None
        code = call.arguments.get("code")
        if not (isinstance(code, str) and code.strip()):
            raise CallError("invalid_params", "`code` must be the text of a Python script.")
        if len(code) > CODE_LENGTH:
            raise CallError("too_large", f"A script has at most {CODE_LENGTH:,} characters. Have it read its data.")
        if call.options.save_as is not None:
            check_name(call.caller, call.options.save_as)

    async def _start(self, call: Call) -> Outcome:
        origin = Origin.of(call)
        if earlier := await self._plans.earlier(call, origin):
            return earlier
        await self._pipeline.rate_limit.count_read(call)
        reason = call.hold_reason or (HOLD_ASKED_FOR if call.options.hold else None)
        script = Script(call.trace_id, origin, [], {}, {}, [], reason, code=_as_python(call.arguments["code"]))
        return await self._plans.paused.run_new(call, script)

    async def _resolve(self, call: Call, plan: Plan) -> None:
        call.tool, call.resolved = self._tool, True


def _as_python(code: str) -> str:
    """Drops a byte order mark, a Markdown fence and common indentation, and keeps the number of each line."""
    code = code.removeprefix("\ufeff").replace("\r\n", "\n")
    if fenced := re.fullmatch(r"(\s*)```\w*[ \t]*(\n.*\n)[ \t]*```\s*", code, re.DOTALL):
        code = "\n" * fenced[1].count("\n") + fenced[2]
    first = next((line for line in code.split("\n") if line.strip()), "")
    return textwrap.dedent(code) if first[:1].isspace() else code
