"""Turns a GraphQL response into an outcome or an error. The HTTP status alone does not say which it is.

A value that comes with `errors` has a caveat that quotes each error and its path. With `errors`, and null for the field
or for `data`, the call is an `upstream_error` that executed. With `errors` and no `data`, it is an `upstream_error`
that did not. A connection whose `hasNextPage` is true has a caveat that gives the next `after`.
"""

from dataclasses import dataclass
from typing import NamedTuple

from agentreach.adapters.transport.response import Reply
from agentreach.adapters.values import as_list, as_text, parsed_outcome
from agentreach.core.caveats import Caveat
from agentreach.core.codec import Json
from agentreach.core.errors import Declined, Failed, Interrupted
from agentreach.core.outcome import Outcome

_ERRORS_QUOTED = 10


class Document(NamedTuple):
    """The text of a request, and what is needed to read its response."""

    text: str
    adds_page_info: bool
    """Whether `pageInfo` was asked for only to learn if more pages follow, and so is no part of the result."""


@dataclass
class _Connection:
    """What a connection says of its paging, in the form in which the paging stages read an HTTP response."""

    document: Json
    url: str = ""

    def headers(self) -> dict[str, str]:
        return {}

    def header(self, name: str) -> str | None:
        return None

    def has_any_header(self, names: frozenset[str]) -> bool:
        return False


def data_of(reply: Reply, field: str, warnings: list[str]) -> tuple[Json, list[Caveat]]:
    """Returns the value of the request's one field, with a caveat for any errors beside it.

    Args:
        reply: The response.
        field: The name of the query or mutation.
        warnings: Receives a warning if the JSON repeats a key.

    Raises:
        CallError: The response has errors and no value, or is not a GraphQL response.
    """
    try:
        answer = parsed_outcome(reply.text().encode(), warnings).data
    except (ValueError, LookupError, RecursionError):
        answer = None
    answer = answer if isinstance(answer, dict) else {}
    data, errors = answer.get("data"), as_list(answer.get("errors"))
    # Servers answer a request that they cannot run with 400 or 422. Other statuses mean what they do in any HTTP API.
    if not (errors and reply.status in (400, 422)):
        reply.raise_for_status()
    has_field = isinstance(data, dict) and field in data
    if not (errors or has_field):
        quoted = reply.excerpt(reply.body[:10_000].decode(errors="replace"))
        raise Interrupted(f"The answer is not a GraphQL response: {quoted or 'it is empty'}")
    value = data[field] if isinstance(data, dict) and has_field else None
    if not errors:
        return value, []
    said = reply.excerpt("; ".join(map(_described, errors[:_ERRORS_QUOTED])))
    said += f" (and {len(errors) - _ERRORS_QUOTED:,} more)" if len(errors) > _ERRORS_QUOTED else ""
    if value is not None:
        return value, [Caveat("backend", f"The result is partial, and a null in it may stand for an error: {said}")]
    # By the specification, `data` is absent only if the request failed before it was executed.
    executed = "data" in answer or any(isinstance(error, dict) and error.get("path") for error in errors)
    raise (Failed if executed else Declined)(f"The API answered with an error: {said}")


def outcome_of(reply: Reply, field: str, document: Document, warnings: list[str]) -> Outcome:
    """Returns a call's outcome, which has a caveat if it is one page of a connection."""
    value, caveats = data_of(reply, field, warnings)
    connection = None
    if isinstance(value, dict):
        page = value.pop("pageInfo", None) if document.adds_page_info else value.get("pageInfo")
        if isinstance(page, dict):
            connection = _Connection({"pageInfo": {"endCursor": None} | page, "totalCount": value.get("totalCount")})
        # The paging stage words this more fully, unless no list of rows was selected.
        if isinstance(page, dict) and page.get("hasNextPage"):
            total = f" of {as_text(value['totalCount'])} items" if value.get("totalCount") else ""
            cursor = page.get("endCursor")
            rest = f' For the next, repeat the call with "after": {as_text([cursor])[1:-1]}.' if cursor else ""
            caveats.append(Caveat("page", f"This is one page{total}, and more follow.{rest}"))
    outcome = Outcome(data=value, caveats=caveats)
    outcome.response = connection
    return outcome


def _described(error: Json) -> str:
    if not isinstance(error, dict) or "message" not in error:
        return as_text(error)
    extensions = error.get("extensions")
    code = extensions.get("code") if isinstance(extensions, dict) else None
    path = ".".join(map(as_text, as_list(error.get("path"))))
    return as_text(error["message"]) + (f" [{as_text(code)}]" if code else "") + (f" (at {path})" if path else "")
