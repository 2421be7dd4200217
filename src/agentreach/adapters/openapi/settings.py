"""The settings of an `openapi` source."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from agentreach.adapters.http.settings import ServiceSettings
from agentreach.adapters.openapi.operations import Operation
from agentreach.core.adapter import Footprint
from agentreach.core.codec import JsonObject
from agentreach.core.model import Model


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


Words = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Filter(Model):
    """Selects operations by tag, path and method."""

    tags: Words = Field(default_factory=list)
    """The operations' tags."""
    paths: Words = Field(default_factory=list)
    """Paths as the description writes them, or globs."""
    methods: Words = Field(default_factory=list)
    """HTTP methods, such as GET."""

    def verdicts(self, operation: Operation) -> list[bool]:
        """Returns, for each list that is not empty, whether the list matches the operation."""
        tags = {tag.casefold() for tag in operation.tags}
        matches = (
            [tag.casefold() in tags for tag in self.tags],
            [fnmatchcase(operation.path, path) for path in self.paths],
            [method.upper() == operation.method for method in self.methods],
        )
        return [any(found) for found in matches if found]


class SchemeSecret(Model):
    """What a security scheme needs if one secret is not enough: a named credential, or an OAuth2 client."""

    credential: str | None = None
    """The name of an entry in `credentials`."""
    client_id: str | None = None
    """The client's id, which is used at the description's `tokenUrl`."""
    client_secret: str | None = Field(default=None, repr=False)
    """That client's secret."""


class OpenApiSettings(ServiceSettings, Filter):
    """The `openapi` key of a source."""

    shorthand = "spec"

    spec: Annotated[str, BeforeValidator(lambda given: str(given) if isinstance(given, Path) else given)]
    """The description's file or URL, in JSON or YAML."""
    text: str | None = Field(default=None, repr=False)
    """The description itself. `spec` then only names it."""
    keep_base_path: bool = False
    """Whether a `base_url` that has no path gets the path of the description's server, such as `/v2`."""
    exclude: Filter = Filter()
    """The operations to leave out."""
    security: dict[str, str | SchemeSecret] = Field(default_factory=dict, repr=False)
    """The secret for each of the description's security schemes."""
    arguments: JsonObject = Field(default_factory=dict, repr=False)
    """Values for parameters and body fields of these names, which the model then neither sees nor sets."""
    references: Words = Field(default_factory=list)
    """Origins from which `$ref`s may be fetched, besides the description's own."""

    @property
    def remote(self) -> bool:
        """Whether the description is fetched from a URL."""
        return self.text is None and self.spec.lower().startswith(("http://", "https://"))

    def selects(self, operation: Operation) -> bool:
        """Tells whether an operation passes the filters."""
        return all(self.verdicts(operation)) and not any(self.exclude.verdicts(operation))

    def selection(self) -> JsonObject:
        """Returns the settings that decide which operations become tools."""
        return self.model_dump(include={"tags", "paths", "methods", "exclude", "references"})

    def footprint(self) -> Footprint:
        named = [self.credential, *(one.credential for one in self.security.values() if not isinstance(one, str))]
        # Without base_url, or with `security`, the description chooses hosts that cannot be known from here.
        unknown = not (self.remote or self.text) or not self.base_url or bool(self.service or self.security)
        urls = [self.spec if self.remote else None, self.base_url, *self.references]
        return Footprint(unknown, list(filter(None, urls)), list(filter(None, named)))
