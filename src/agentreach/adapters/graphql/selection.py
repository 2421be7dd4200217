"""Chooses what a GraphQL call returns: it parses the `fields` argument, or else picks the plain fields.

A field's arguments are the tool's, and travel as variables. An argument that is itself named `fields` becomes
`fields_`. A mutation with the name of a query ends in `_mutation`.

`fields` is checked against the schema before anything is sent, and an unknown field's error lists the fields that exist
there. It takes no aliases, because masks go by a field's name. It may have 2,000 tokens.
"""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any

import graphql as gql

from agentreach.core.errors import CallError
from agentreach.core.model import nearest

_MOST_TOKENS = 2000
_MOST_CHARACTERS = 20_000
_OUTLINE_CHARACTERS = 1000
_DEFAULT_DEPTH = 3
_WRAPPERS = ("edges", "node", "nodes", "items", "results", "data", "pageInfo")
_PATHS = re.compile(r"[\s,]*+(?:\w++(?:\.\w++)*+[\s,]*+)++")


def parse_selection(fields: Sequence[str]) -> list[gql.SelectionNode]:
    """Parses `fields`, whose items are selections, or dotted paths such as `customer.name`.

    The request is printed from what this returns, so no text can close the selection and add an operation of its own.
    """
    if sum(map(len, fields)) > _MOST_CHARACTERS:
        raise CallError("invalid_params", f"`fields` is longer than {_MOST_CHARACTERS:,} characters.")
    text = "\n".join(map(_without_dots, fields)).strip()
    try:
        document = gql.parse(text if text.startswith("{") else f"{{{text}\n}}", True, _MOST_TOKENS)
    except gql.GraphQLError as error:
        raise CallError("invalid_params", f"`fields` is not a GraphQL selection. {error.message}") from None
    first, *others = document.definitions
    if others or not isinstance(first, gql.OperationDefinitionNode):
        raise CallError("invalid_params", "`fields` must be one selection, such as `a b { c }`.")
    return list(first.selection_set.selections)


def check_fields(schema: gql.GraphQLSchema, parent: Any, selections: Sequence[gql.SelectionNode]) -> None:
    """Raises CallError for an alias, and for an unknown field, where it also says which fields there are.

    Masks go by a field's name, so an alias would let a masked value out.
    """
    for node in selections:
        if isinstance(node, gql.InlineFragmentNode):
            inner = schema.get_type(node.type_condition.name.value) if node.type_condition else parent
            check_fields(schema, inner, node.selection_set.selections)
        elif isinstance(node, gql.FieldNode):
            name, known = node.name.value, getattr(parent, "fields", {})
            if node.alias:
                raise CallError("invalid_params", f"`fields` takes no aliases. Write `{name}` by itself.")
            if name in known:
                inner = gql.get_named_type(known[name].type)
                if not (node.selection_set or gql.is_leaf_type(inner)):
                    raise CallError("invalid_params", f"Choose fields in `{name} {{ … }}`. {outline(schema, inner)}")
                check_fields(schema, inner, node.selection_set.selections if node.selection_set else ())
            elif name != "__typename":
                advice = f" Did you mean '{match}'?" if (match := nearest(name, known)) else ""
                choices = _signature(schema, parent) if gql.is_composite_type(parent) else ""
                raise CallError("invalid_params", f"There is no field '{name}' there.{advice} {choices}".strip())


def default_selection(schema: gql.GraphQLSchema, parent: Any, *, is_payload: bool = False, depth: int = 0) -> str:
    """Returns the fields that hold plain values and need no argument, looking through wrappers such as `edges`.

    Args:
        schema: The API's schema.
        parent: The type to choose from.
        is_payload: Whether a mutation returns the type. If it has no `id`, it wraps what was changed and any errors.
        depth: The number of wrappers around the type.
    """
    if gql.is_union_type(parent):
        return " ".join(["__typename", *_union_members(schema, parent)])
    leaves, usable = _leaves(parent), _usable(parent)
    wraps = depth == 0 and (not leaves or (is_payload and "id" not in leaves))
    chosen = ["__typename"] * gql.is_interface_type(parent) + list(leaves)
    for name, field in usable.items() if depth < _DEFAULT_DEPTH else ():
        inner = gql.get_named_type(field.type)
        if name not in leaves and inner is not schema.query_type and (wraps or name in _WRAPPERS):
            chosen.append(f"{name} {{ {default_selection(schema, inner, depth=depth + 1)} }}")
    return " ".join(chosen) or "__typename"


def outline(schema: gql.GraphQLSchema, result: Any) -> str:
    """Returns the fields of a type, and then of the types nearest to it, as far as they fit in a description."""
    lines: list[str] = []
    waiting, seen, room = deque([result]), {result}, _OUTLINE_CHARACTERS
    while waiting and room > 0:
        kind = waiting.popleft()
        line = _signature(schema, kind)
        if lines and len(line) > room:
            break
        lines.append(line if len(line) <= room else f"{line[:room].rpartition(', ')[0]}, … }}")
        room -= len(line)
        inner = [gql.get_named_type(field.type) for field in getattr(kind, "fields", {}).values()]
        for other in [*inner, *getattr(kind, "types", ())]:
            if other not in seen and not gql.is_leaf_type(other):
                seen.add(other)
                waiting.append(other)
    return " ".join(lines)


def _signature(schema: gql.GraphQLSchema, kind: Any) -> str:
    """Returns a type's fields on one line. Only those with fields of their own show their type and arguments."""
    members = []
    for name, field in getattr(kind, "fields", {}).items():
        is_leaf = gql.is_leaf_type(gql.get_named_type(field.type))
        arguments = ", ".join(field.args)
        if not field.deprecation_reason:
            shown = "" if is_leaf else f": {str(field.type).replace('!', '')}"
            members.append(name + (f"({arguments})" if arguments else "") + shown)
    if gql.is_abstract_type(kind):
        members += [f"... on {each.name}" for each in schema.get_possible_types(kind)]
    return f"{kind.name} {{ {', '.join(members)} }}"


def _usable(kind: Any) -> dict[str, Any]:
    return {
        name: field
        for name, field in kind.fields.items()
        if not (field.deprecation_reason or any(map(gql.is_required_argument, field.args.values())))
    }


def _leaves(kind: Any) -> dict[str, str]:
    """Returns the type of each field that holds a plain value and needs no argument."""
    usable = _usable(kind).items()
    return {name: str(field.type) for name, field in usable if gql.is_leaf_type(gql.get_named_type(field.type))}


def _union_members(schema: gql.GraphQLSchema, union: Any) -> list[str]:
    """Returns a fragment for each member. GraphQL forbids one name with two types, so the first type is kept."""
    fragments, types = [], dict[str, str]()
    for member in schema.get_possible_types(union):
        if names := [name for name, kind in _leaves(member).items() if types.setdefault(name, kind) == kind]:
            fragments.append(f"... on {member.name} {{ {' '.join(names)} }}")
    return fragments


def _without_dots(text: str) -> str:
    if not _PATHS.fullmatch(text):
        return text
    return " ".join(path.replace(".", " { ") + " }" * path.count(".") for path in re.findall(r"[\w.]+", text))
