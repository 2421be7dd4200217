"""The job stage: it waits for a back end that answers with a job's id.

Retries are beneath this stage, so a failed poll never starts the job again.

A field is a name, or names joined by dots; `.` is the whole answer. Each poll has an audit row beneath the task's, and
its answer is the task's progress. Polling continues through an outage or a rate limit. A task that is cancelled or out
of time names its job, so that it can be looked up later.
"""

import asyncio

from agentreach.core import codec
from agentreach.core.call import Call, Proceed
from agentreach.core.caller import Access
from agentreach.core.caveats import Caveat
from agentreach.core.clock import Clock
from agentreach.core.codec import Json, JsonObject
from agentreach.core.errors import CallError, Failed
from agentreach.core.outcome import Outcome, Progress
from agentreach.core.spec import JobPolling, State
from agentreach.core.tool import Catalog
from agentreach.text.paths import at, parse_setting

_LONGEST_QUOTE = 500


class Jobs:
    """Follows back ends' jobs by calling the tool that reports a job's state."""

    def __init__(self, run: Proceed, catalog: Catalog, access: Access, clock: Clock) -> None:
        """`run` is the whole pipeline: each poll is a new call, with its own grant and audit row."""
        self._run = run
        self._catalog = catalog
        self._access = access
        self._clock = clock

    async def follow(self, poll: JobPolling, call: Call, proceed: Proceed) -> Outcome:
        """The stage: starts the job, polls until the job ends, and returns the job's result.

        It needs the caller to be granted the polling tool. It records the job for the audit, and reports each state as
        progress.
        """
        tool = self._catalog.named(poll.tool)
        if not (tool and tool.effect == "read" and self._access.allows(call.caller, tool)):
            need = f"following its job needs {poll.tool}, as a read that is granted to you"
            raise CallError("forbidden", f"{call.tool.name} was not started: {need}. Tell the operator.")
        started = await proceed(call)
        job = {name: at(started.data, parse_setting(path)) for name, path in poll.arguments.items()}
        if not all(isinstance(value, str | int) for value in job.values()):
            fields = ", ".join(poll.arguments.values())
            message = f"No job was followed, since this answer lacks {fields}. It may not be the result."
            started.add_caveats([Caveat("backend", message)])
            return started
        call.record.facts["job"] = job
        try:
            outcome = await self._follow(call, poll, job)
        except asyncio.CancelledError:
            await self._stop_following(call, poll, job)
            raise
        outcome.add_caveats(started.caveats)
        return outcome

    async def _follow(self, call: Call, poll: JobPolling, job: JsonObject) -> Outcome:
        while True:
            asking = call.beneath(poll.tool, job, "poll")
            asking.reads_only = True
            answer = await self._run(asking)
            call.mark("poll")
            error, pause = answer.error, poll.every
            if answer.ok:
                state = at(answer.data, parse_setting(poll.state))
                if _among(state, poll.done):
                    return _result(answer, poll.result)
                if _among(state, poll.failed):
                    raise Failed(f"The job failed: {_quoted(answer.data)}")
                call.progress(Progress(message=None if state is None else str(state), frame=answer.data))
            elif error and (asking.outage or error.code == "rate_limited"):
                pause = max(pause, error.retry_after or 0)
            else:
                cause = error.message if error else f"It ended as {answer.status}."
                message = f"The job {_quoted(job)} was started, but {poll.tool} cannot follow it. {cause}"
                raise CallError("upstream_error", message, executed="unknown")
            await self._clock.sleep(pause)

    async def _stop_following(self, call: Call, poll: JobPolling, job: JsonObject) -> None:
        """Stops the job if the caller cancelled the task, and says how to find out what became of the job."""
        if poll.cancel and call.cancelled:
            stopped = (await self._run(call.beneath(poll.cancel, job, "poll"))).ok
            verb = "was called to" if stopped else "could not"
            call.warnings.append(f"{poll.cancel} {verb} stop the job.")
        call.warnings.append(f"To see what became of the job, call {poll.tool} {_quoted(job)}.")


def _result(answer: Outcome, path: str) -> Outcome:
    if path != "." and (part := at(answer.data, parse_setting(path))) is not None:
        return Outcome(data=part, warnings=answer.warnings, caveats=answer.caveats)
    lacking = (
        [] if path == "." else [Caveat("backend", f"The finished job has no '{path}', so this is its whole status.")]
    )
    return Outcome(data=answer.data, media=answer.media, warnings=answer.warnings, caveats=answer.caveats + lacking)


def _among(state: Json, states: tuple[State, ...]) -> bool:
    return str(state).casefold() in {str(each).casefold() for each in states}


def _quoted(value: Json) -> str:
    text = codec.as_json(value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"
