"""Writes the request for one query or mutation. Arguments travel as variables, and never enter the request's text."""

import threading
from collections.abc import Iterable
from typing import Any

import graphql as gql
from cachetools import LRUCache

from agentreach.adapters.graphql.response import Document
from agentreach.adapters.graphql.selection import check_fields, default_selection, parse_selection
from agentreach.adapters.values import as_list
from agentreach.core.codec import JsonObject
from agentreach.core.errors import CallError

FIELDS = "fields"
"""The argument that chooses what comes back."""

_DOCUMENTS_KEPT = 32
_PAGE_INFO = ("hasNextPage", "endCursor")

Fields = tuple[str, ...]


class Operation:
    """One field of the query or mutation type.

    Args:
        schema: The API's schema.
        kind: "query" or "mutation".
        name: The field's name.
        field: The field's definition.
    """

    def __init__(self, schema: gql.GraphQLSchema, kind: str, name: str, field: gql.GraphQLField) -> None:
        self.schema, self.kind, self.name, self.field = schema, kind, name, field
        self.result: Any = gql.get_named_type(field.type)
        self.arguments = {f"{own}_" if own == FIELDS else own: own for own in field.args}
        """The schema's name for each of the tool's arguments. They differ only for one that is named `fields`."""
        self._documents: LRUCache[tuple[Fields, frozenset[str]], Document] = LRUCache(_DOCUMENTS_KEPT)
        self._lock = threading.Lock()

    def split(self, arguments: JsonObject) -> tuple[Fields, JsonObject]:
        """Returns a call's choice of fields, and its variables. An absent argument gets the server's own default."""
        variables = {own: arguments[given] for given, own in self.arguments.items() if given in arguments}
        return tuple(filter(str.strip, as_list(arguments.get(FIELDS)))), variables

    def cached(self, fields: Fields, variables: Iterable[str]) -> Document | None:
        """Returns the request for these fields and variables, if it has been written before."""
        with self._lock:
            return self._documents.get((fields, frozenset(variables)))

    def document(self, fields: Fields, variables: Iterable[str]) -> Document:
        """Writes a request and checks it against the schema. This blocks, and raises CallError for bad `fields`."""
        try:
            document = self._write(fields, variables)
            errors = gql.validate(self.schema, gql.parse(document.text, no_location=True)) if fields else []
        except RecursionError:
            raise CallError("invalid_params", "`fields` is nested too deeply.") from None
        if errors:
            raise CallError("invalid_params", f"`fields` is not valid: {' '.join(e.message for e in errors[:5])}")
        with self._lock:
            self._documents[fields, frozenset(variables)] = document
        return document

    def _write(self, fields: Fields, variables: Iterable[str]) -> Document:
        selection, adds_page_info = "", False
        if not gql.is_leaf_type(self.result):
            if fields:
                chosen = parse_selection(fields)
                check_fields(self.schema, self.result, chosen)
                selection = " ".join(gql.print_ast(each) for each in chosen)
            else:
                selection = default_selection(self.schema, self.result, is_payload=self.kind == "mutation")
            if self._is_connection():
                adds_page_info = "pageInfo" not in selection
                selection += f" pageInfo {{ {' '.join(_PAGE_INFO)} }}"
            selection = f" {{ {selection} }}"
        declared = ", ".join(f"${name}: {self.field.args[name].type}" for name in variables)
        passed = ", ".join(f"{name}: ${name}" for name in variables)
        declared, passed = (f"({declared})", f"({passed})") if declared else ("", "")
        return Document(f"{self.kind}{declared} {{ {self.name}{passed}{selection} }}", adds_page_info)

    def _is_connection(self) -> bool:
        """Returns whether the result is paged as the Relay specification lays down."""
        page = getattr(gql.get_nullable_type(self.field.type), "fields", {}).get("pageInfo")
        members = getattr(gql.get_named_type(page.type), "fields", {}) if page else {}
        return "after" in self.field.args and all(name in members for name in _PAGE_INFO)
