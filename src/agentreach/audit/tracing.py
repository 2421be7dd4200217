"""Reports a call as an OpenTelemetry span, by the GenAI conventions. It is imported only if an SDK is loaded.

The upstream gets the span as `traceparent`, in a header or in `_meta`, and a Python tool's own spans nest in it. With
no SDK, Reach imports no OpenTelemetry and passes the caller's `traceparent` on. `tracestate` and baggage are not passed
on.

`gen_ai.operation.name` is `execute_tool`, and `gen_ai.tool.type` is `function`. `gen_ai.tool.name` is the tool,
`gen_ai.tool.call.id` the call's `decision_id`, `gen_ai.agent.name` the agent, and `gen_ai.conversation.id` the session.
`error.type` is the error code, and the span's status has the message as the audit keeps it. `reach.trace_id` names the
audit record, which in turn has the span's `traceparent`. `reach.status`, `reach.door`, `reach.route`,
`reach.tool.version` and `reach.attempts` are as in the audit.

In a Python program, the SDK may be set up before or after Reach opens, and the span's parent is the current span. Under
`reach serve` and `reach mcp`, the parent is `traceparent` in MCP's `_meta`, or else in the HTTP header. The command
sends OTLP over HTTP and follows the other standard variables, such as `OTEL_SERVICE_NAME`, `OTEL_EXPORTER_OTLP_HEADERS`
and `OTEL_TRACES_SAMPLER`. For another exporter, run it under `opentelemetry-instrument`.
"""

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agentreach.core.call import Call
from agentreach.core.codec import JsonObject
from agentreach.core.trace import incoming
from agentreach.storage.audit import record_of
from agentreach.storage.database import Row

_OPERATION = "execute_tool"
_FROM_RECORD = {
    "gen_ai.tool.name": "tool",
    "gen_ai.tool.call.id": "decision_id",
    "gen_ai.agent.name": "agent",
    "gen_ai.conversation.id": "session",
    "error.type": "code",
    "reach.trace_id": "trace_id",
    "reach.status": "status",
    "reach.door": "door",
    "reach.route": "route",
    "reach.tool.version": "version",
}

_tracer = trace.get_tracer("agentreach")
_w3c = TraceContextTextMapPropagator()


class CallSpan:
    """The span of one call.

    It is the current span until `end`, so a Python tool's spans and nested calls become its children.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        attributes = {"gen_ai.operation.name": _OPERATION, "gen_ai.tool.type": "function"}
        self._span = _tracer.start_span(_OPERATION, _parent(), attributes=attributes)
        self._token = context.attach(trace.set_span_in_context(self._span))
        sent: dict[str, str] = {}
        _w3c.inject(sent)
        if sent:
            call.traceparent = sent["traceparent"]

    def end(self, row: Row) -> None:
        """Sets the span's attributes from the call's audit row, and ends the span."""
        context.detach(self._token)
        if self._span.is_recording():
            self._describe(record_of(row))
        self._span.end()

    def _describe(self, record: JsonObject) -> None:
        """Sets the attributes from the audit record, in which secrets and masked values are already hidden."""
        if self._call.resolved:
            self._span.update_name(f"{_OPERATION} {record['tool']}")
        self._span.set_attributes({name: record[key] for name, key in _FROM_RECORD.items() if record.get(key)})
        self._span.set_attribute("reach.attempts", len(self._call.attempts))
        if record["code"]:
            self._span.set_status(trace.StatusCode.ERROR, record.get("error", {}).get("message"))


def _parent() -> context.Context | None:
    """Returns the request's trace context, or None if the current span already continues that trace."""
    if not (traceparent := incoming.get()):
        return None
    remote = _w3c.extract({"traceparent": traceparent})
    theirs, ours = (trace.get_current_span(each).get_span_context().trace_id for each in (remote, None))
    return None if theirs == ours else remote
