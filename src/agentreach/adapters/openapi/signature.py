"""Flattens an operation's parameters and body into one object of arguments.

Parameters and the fields of an object body are the tool's arguments. Where a name is taken, the later one is led by its
place: `PUT /bins/{code}` with a body field `code` takes `code` and `body_code`. Any other body, such as a list, text, a
map or a choice of objects, is the one argument `body`.

A file is given as its text, or as `{text or base64, filename, media_type}`. Reach never reads a path that a model
names.
"""

from collections.abc import Collection

from agentreach.adapters.openapi.document import Documents, Unsupported
from agentreach.adapters.openapi.keywords import as_object, types_of
from agentreach.adapters.openapi.request import PATH_VARIABLE, Parameter, Payload, Route, schema_of
from agentreach.adapters.openapi.schemas import FILE, Inputs, described, discriminators
from agentreach.core.codec import Json, JsonObject

# The specification says to ignore parameters with the first three names. The other names would let a value reframe or
# reroute the request.
_OWN_HEADERS = ("accept", "content-type", "authorization", "host", "content-length", "transfer-encoding", "connection")
_NOT_FLAT = frozenset({"anyOf", "oneOf", "not", "if", "patternProperties", "dependentRequired", "dependentSchemas"})


class Signatures:
    """Builds the input schemas of one description's operations.

    Args:
        documents: The loaded description.
        fixed: The values that the operator set by name, which are left out of every schema.
    """

    def __init__(self, documents: Documents, fixed: JsonObject) -> None:
        self.documents = documents
        self.fixed = fixed
        self.names: set[str] = set()
        """Of every parameter and body field so far."""
        self.values = Inputs(documents)
        self.files = Inputs(documents, files=True)

    def build(self, route: Route, operation: JsonObject, supplied: Collection[tuple[str, str]]) -> JsonObject:
        """Returns an operation's input schema, and records in `route` where each argument goes.

        Args:
            route: The operation's route, which is filled in.
            operation: The operation, in the shape of OpenAPI 3.
            supplied: The place and the name of each parameter that Reach sets itself.
        """
        for converter in (self.values, self.files):
            converter.forget()
        signature = _Signature(self, route)
        signature.add_parameters(operation["parameters"], {*supplied, *(("header", name) for name in _OWN_HEADERS)})
        body = self.documents.resolve(operation.get("requestBody"))
        if content := as_object(body.get("content")):
            signature.add_body(body, Payload(content, self.values))
        definitions = self.values.definitions() | self.files.definitions()
        schema = {**signature.schema, "$defs": definitions}
        return {key: value for key, value in schema.items() if value or key not in ("required", "$defs")}


class _Signature:
    def __init__(self, shared: Signatures, route: Route) -> None:
        self._shared = shared
        self._route = route
        self.schema: JsonObject = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}

    def add_parameters(self, declared: list[JsonObject], supplied: Collection[tuple[str, str]]) -> None:
        in_path = {str(given.get("name")): given for given in declared if given.get("in") == "path"}
        # The path decides which variables exist, whether or not they are declared.
        variables = [
            {"name": name, "in": "path", "type": "string", **in_path.pop(name, {}), "required": True}
            for name in dict.fromkeys(PATH_VARIABLE.findall(self._route.path))
        ]
        for given in [*variables, *(given for given in declared if given.get("in") != "path")]:
            parameter = Parameter.of(given, self._shared.documents.resolve(schema_of(given)).get("pattern"))
            if (parameter.place, parameter.name.lower()) not in supplied:
                schema = described(self._shared.values.convert(schema_of(given)), given.get("description"))
                argument = self._add(parameter.name, parameter.place, schema, given.get("required") is True)
                self._route.parameters[argument] = parameter

    def add_body(self, body: JsonObject, payload: Payload) -> None:
        route, converter = self._route, self._shared.files if payload.multipart else self._shared.values
        required = body.get("required") is True
        members = list(converter.members(payload.schema))
        has_fields = any(member.get("properties") for member in members)
        if not has_fields and any(member.get("additionalProperties") is False for member in members):
            if not required:
                return
            has_fields = True
        route.payload, route.body_required = payload, required
        if has_fields and not any(member.keys() & _NOT_FLAT or "array" in types_of(member) for member in members):
            self._add_fields(members, converter)
        elif unfixable := self._shared.fixed.keys() & payload.properties.keys():
            raise Unsupported(f"its body is one argument, in which `arguments` cannot fix '{min(unfixable)}'")
        else:
            schema = described(FILE if payload.raw else converter.convert(payload.schema), body.get("description"))
            route.body_argument = self._add("body", "request", schema, required)

    def _add_fields(self, members: list[JsonObject], converter: Inputs) -> None:
        declared: dict[str, list[Json]] = {}
        for member in members:
            for name, schema in as_object(member.get("properties")).items():
                if converter.is_sent(schema):
                    declared.setdefault(name, []).append(schema)
            if (extra := member.get("additionalProperties", False)) is not False:
                self.schema["additionalProperties"] = converter.convert(extra) or True
        for name, versions in _subtype_fields(members, converter).items():
            declared.setdefault(name, versions if len(versions) == 1 else [{"anyOf": versions}])
        required = converter.required(members)
        arguments = {}
        for name in {**declared, **dict.fromkeys(required)}:
            versions = declared.get(name, [{}])
            schema = converter.convert(versions[0] if len(versions) == 1 else {"allOf": versions})
            needed = name in required and self._route.body_required
            arguments[name] = self._add(name, "body", schema, needed, reserved=declared)
        self._route.renamed = {argument: name for name, argument in arguments.items() if argument != name}
        if required and not self._route.body_required:
            visible = {name: argument for name, argument in arguments.items() if argument not in self._route.fixed}
            together = [visible[name] for name in required if name in visible]
            self.schema["dependentRequired"] = dict.fromkeys(visible.values(), together)

    def _add(self, name: str, place: str, schema: JsonObject, required: bool, reserved: Collection[str] = ()) -> str:
        """Adds an argument and returns its name. A name that is taken gets the argument's place as a prefix."""
        self._shared.names.add(name)
        argument, fixed = name, self._route.fixed
        while argument in self.schema["properties"] or argument in fixed or (argument != name and argument in reserved):
            argument = f"{place}_{argument}"
        if name in self._shared.fixed:
            fixed[argument] = self._shared.fixed[name]
        else:
            self.schema["properties"][argument] = schema
            self.schema["required"] += [argument] if required else []
        return argument


def _subtype_fields(members: list[JsonObject], converter: Inputs) -> dict[str, list[Json]]:
    """Returns the fields that a body may have because its `discriminator` names a subtype, with each one's schemas."""
    fields: dict[str, list[Json]] = {}
    for subtype in converter.subtypes(members[-1]):
        for member in converter.members(subtype):
            for name, schema in as_object(member.get("properties")).items():
                if converter.is_sent(schema) and schema not in fields.setdefault(name, []):
                    fields[name].append(schema)
    for name in discriminators(members):
        fields.setdefault(name, [{"type": "string"}])
    return fields
