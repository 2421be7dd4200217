"""Small parts of descriptions."""

STRING = {"type": "string"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def components(**schemas):
    return {"components": {"schemas": schemas}}


def parameter(name, place="query", **rest):
    return {"name": name, "in": place, "schema": {}, **rest}


def operation(*parameters, name="op", body=None, kind="application/json", encoding=None, answer=None, **rest):
    written = {"operationId": name, "parameters": list(parameters), **rest}
    if body is not None:
        written["requestBody"] = {"required": True, "content": {kind: {"schema": body, "encoding": encoding or {}}}}
    if answer is not None:
        written["responses"] = {"200": {"content": {"application/json": {"schema": answer}}}}
    return written


def post(*parameters, path="/x", **rest):
    return {path: {"post": operation(*parameters, **rest)}}
