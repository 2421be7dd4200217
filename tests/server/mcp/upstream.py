"""An MCP server with the tools, resources and prompts that the conformance suite looks for. Run it as a script."""

import asyncio
import os

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, PromptsListChanged, ToolsListChanged
from mcp.shared.exceptions import MCPError

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
STRING = {"type": "string"}


def text(value):
    return {"type": "text", "text": value}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


CONTENT = {
    "test_simple_text": [text("Plain text.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": "UklGRiQAAABXQVZF", "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Three kinds:"), IMAGE, embedded("test://mixed-content-resource")],
    "test_error_handling": [text("This tool always fails.")],
    "test_tool_with_progress": [text("Done.")],
    "test_logging_tool": [text("Done.")],
    "test_trigger_tool_change": [text("Changed.")],
    "test_trigger_prompt_change": [text("Changed.")],
    "test_custom_headers": [text("Mirrored.")],
    "json_schema_2020_12_tool": [text("Valid.")],
}
QUESTIONS = {
    "test_elicitation": {"user": {"username": STRING, "email": STRING}},
    "test_streaming_elicitation": {"user_name": {"name": STRING}},
    "test_input_required_result_elicitation": {"user_name": {"name": STRING}},
    "test_input_required_result_request_state": {"confirm": {"ok": {"type": "boolean"}}},
    "test_input_required_result_tampered_state": {"confirm": {"ok": {"type": "boolean"}}},
    "test_input_required_result_multi_round": {"step1": {"name": STRING}, "step2": {"color": STRING}},
    "test_elicitation_sep1034_defaults": {
        "defaults": {
            "name": {"type": "string", "default": "John Doe"},
            "age": {"type": "integer", "default": 30},
            "score": {"type": "number", "default": 95.5},
            "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
            "verified": {"type": "boolean", "default": True},
        }
    },
    "test_elicitation_sep1330_enums": {
        "enums": {
            "untitledSingle": {"type": "string", "enum": ["option1", "option2"]},
            "titledSingle": {"type": "string", "oneOf": titled("value1", "value2")},
            "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
            "untitledMulti": {"type": "array", "items": {"type": "string", "enum": ["option1", "option2"]}},
            "titledMulti": {"type": "array", "items": {"anyOf": titled("value1", "value2")}},
        }
    },
}
SCHEMAS = {
    "test_elicitation": {"properties": {"message": STRING}},
    "test_custom_headers": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": STRING}}},
        "properties": {
            "name": STRING,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": STRING,
            "email": STRING,
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static text."},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
}
PROMPTS = {
    "test_simple_prompt": lambda: text("A simple prompt."),
    "test_prompt_with_arguments": lambda arg1, arg2: text(f"{arg1} and {arg2}"),
    "test_prompt_with_embedded_resource": lambda **given: embedded(given["resourceUri"]),
    "test_prompt_with_image": lambda: IMAGE,
    "test_input_required_result_prompt": lambda: text("A prompt with context."),
}

bus = InMemorySubscriptionBus()
added = {"tools": [], "prompts": []}


def next_question(questions, params):
    """Asks one question a round. The state is the number asked so far."""
    asked = int(params.request_state or 0)
    if asked == len(questions):
        return None
    key, properties = list(questions.items())[asked]
    message = f"For {os.environ.get('API_KEY', 'the test')}, give {key}."
    form = {"message": message, "requestedSchema": {"type": "object", "properties": properties}}
    request = {"method": "elicitation/create", "params": form}
    return {"resultType": "input_required", "inputRequests": {key: request}, "requestState": str(asked + 1)}


def complete(**result):
    return {"resultType": "complete", "ttlMs": 0, "cacheScope": "public", **result}


async def list_tools(context, params):
    names = [*CONTENT, *QUESTIONS, *added["tools"]]
    schemas = {name: {"type": "object", **SCHEMAS.get(name, {})} for name in names}
    return complete(tools=[{"name": name, "description": name, "inputSchema": schemas[name]} for name in names])


async def call_tool(context, params):
    name = params.name
    if name in QUESTIONS:
        answers = [(answer.action, answer.content) for answer in (params.input_responses or {}).values()]
        return next_question(QUESTIONS[name], params) or complete(content=[text(f"state-ok {answers}")])
    if name == "test_tool_with_progress":
        for done in (0, 50, 100):
            await context.session.report_progress(done, 100)
            await asyncio.sleep(0.05)
    for kind, event in (("tool", ToolsListChanged), ("prompt", PromptsListChanged)):
        if name == f"test_trigger_{kind}_change":
            added[f"{kind}s"].append(f"added_{len(added[f'{kind}s'])}")
            await bus.publish(event())
    return complete(content=CONTENT[name], isError=name == "test_error_handling")


async def list_resources(context, params):
    return complete(resources=[{"uri": uri, "name": uri, "description": uri} for uri in RESOURCES])


async def list_templates(context, params):
    return complete(resourceTemplates=[{"uriTemplate": "test://template/{id}/data", "name": "data"}])


async def read_resource(context, params):
    uri = str(params.uri)
    if uri not in RESOURCES and not uri.startswith("test://template/"):
        raise MCPError(-32602, "No such resource.")
    return complete(contents=[{"uri": uri, **RESOURCES.get(uri, {"mimeType": "text/plain", "text": f"Data of {uri}"})}])


async def list_prompts(context, params):
    return complete(prompts=[{"name": name, "description": name} for name in [*PROMPTS, *added["prompts"]]])


async def get_prompt(context, params):
    if params.name not in PROMPTS:
        raise MCPError(-32602, "No such prompt.")
    questions = {"user_context": {"context": STRING}} if "input_required" in params.name else {}
    content = PROMPTS[params.name](**params.arguments or {})
    return next_question(questions, params) or complete(messages=[{"role": "user", "content": content}])


async def completion(context, params):
    return complete(completion={"values": [f"{params.argument.value}is"]})


async def main():
    server = Server(
        "fixture",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_completion=completion,
        on_subscriptions_listen=ListenHandler(bus),
    )
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
