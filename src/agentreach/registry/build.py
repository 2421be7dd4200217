"""From a spec to a Tool, with every default settled."""

from typing import Any

from agentreach.config.origin import Misplaced
from agentreach.core import schema
from agentreach.core.adapter import Adapter, Offer
from agentreach.core.names import wire_name
from agentreach.core.properties import without_properties
from agentreach.core.spec import ToolSpec
from agentreach.core.tasks import TASK_TIMEOUT
from agentreach.core.tool import Home, Tool
from agentreach.registry.effects import infer_effect

READ_TIMEOUT = 5.0
WRITE_TIMEOUT = 15.0


def build_tool(
    spec: ToolSpec, adapter: Adapter[Any], name_limit: int, home: Home, offered: tuple[str, Offer] | None = None
) -> Tool:
    """`offered` is a source's name and its offer."""
    source, offer = offered or (None, None)
    # A source's name is no part of what its tool does: payments_get is a read.
    name, hint = (offer.name, offer.effect) if offer else (spec.name, adapter.effect)
    effect = spec.effect or infer_effect(name, hint)
    if spec.cache and effect != "read":
        raise Misplaced(f"only a read can be cached, and this tool's effect is {effect}", "cache")
    if spec.agent is not None and not adapter.delegates(offer and offer.target):
        raise Misplaced("only an A2A agent, or a Python function that takes a Session or a Brief, has one", "agent")
    if source is None:
        _check_schemas(spec)
        adapter.check(spec)
    if spec.idempotency == "key" and spec.idempotency_key.argument:
        # Reach sets that argument, so the model neither sees nor gives it.
        spec = spec.model_copy(update={"input": without_properties(spec.input, {spec.idempotency_key.argument})})
    usual = adapter.timeout or (READ_TIMEOUT if effect == "read" else WRITE_TIMEOUT)
    return Tool(
        name=spec.name,
        wire_name=wire_name(spec.name, name_limit),
        spec=spec,
        adapter=adapter,
        effect=effect,
        idempotency=spec.idempotency or ("safe" if effect == "read" else "none"),
        timeout=spec.timeout or (max(usual, TASK_TIMEOUT) if spec.task else usual),
        inferred=spec.effect is None,
        home=home,
        source=source,
        target=offer.target if offer else None,
        passthrough=offer.passthrough if offer else None,
    )


def _check_schemas(spec: ToolSpec) -> None:
    """A source's schemas can run to megabytes, so those are compiled on first use instead."""
    if spec.input.get("type", "object") != "object":
        raise Misplaced("the arguments are an object, so `type` must be object", "input", "type")
    for key, declared in (("input", spec.input), ("output", spec.output)):
        try:
            schema.validator(declared or {})
        except schema.InvalidSchema as error:
            raise Misplaced(str(error), key, *error.where) from None
