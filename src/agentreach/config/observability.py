"""The `audit` and `webhook` sections."""

import base64
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, StringConstraints, model_validator

from agentreach.config.access import Key
from agentreach.config.urls import HttpUrl
from agentreach.core.model import LocalPath, Model, mistake
from agentreach.core.secrets import Secrets

Event = Literal[
    "approval.pending",
    "approval.decided",
    "approval.expired",
    "outcome.unknown",
    "breaker.open",
    "tool.offline",
    "change.held",
]


class Receiver(Model):
    """A server that Reach sends audit records or events to."""

    url: HttpUrl
    """The address of the server."""
    ca: LocalPath | None = None
    """The certificate of a private authority that signed the server's certificate."""

    def hide_in(self, secrets: Secrets) -> None:
        """Adds the receiver's credentials to the secrets that Reach redacts."""
        secrets.add_named("webhook", self.url)
        for name in ("secret", "password", "api_key"):
            secrets.add(getattr(self, name, None) or "")

    @model_validator(mode="after")
    def _ca_exists(self) -> Self:
        if self.ca and not self.ca.is_file():
            raise mistake(f"there is no file {self.ca}", "ca")
        return self


class Engine(Receiver):
    """A database that the audit is exported to."""

    shorthand = "url"

    user: str | None = None
    """The user to sign in as."""
    password: Key | None = None
    """The password of that user."""

    @model_validator(mode="after")
    def _password_has_user(self) -> Self:
        if self.password and not self.user:
            raise mistake("a password needs a `user`", "password")
        return self


class ClickHouseSettings(Engine):
    """ClickHouse's HTTP interface, usually on port 8123."""

    table: Annotated[str, StringConstraints(pattern=r"^([A-Za-z_]\w*\.)?[A-Za-z_]\w*$")] = "reach_audit"
    """`table` or `database.table`. It is made if missing."""


class ElasticsearchSettings(Engine):
    """An Elasticsearch or OpenSearch index that the audit is exported to."""

    index: Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_.-]*$")] = "reach-audit"
    """The index's name. The index is created if it is missing."""
    api_key: Key | None = None
    """An API key to sign in with."""


class AuditSettings(Model):
    """How long audit records are kept, and where they are exported."""

    retention_days: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Older records are deleted, once every export has them. Default: all are kept."""
    quota: int = Field(default=16 * 1024**3, ge=1)
    """Bytes of records, tasks and kept outcomes that each agent may add in a day. Past this, it is refused."""
    clickhouse: ClickHouseSettings | None = None
    """Exports the audit to ClickHouse."""
    elasticsearch: ElasticsearchSettings | None = None
    """Exports the audit to Elasticsearch."""
    opensearch: ElasticsearchSettings | None = None
    """Exports the audit to OpenSearch."""

    def engines(self) -> list[Engine]:
        """Returns the export destinations that are configured."""
        return list(filter(None, (self.clickhouse, self.elasticsearch, self.opensearch)))


class WebhookSettings(Receiver):
    """The receiver of approval events and alerts."""

    secret: Key
    """Signs each delivery. After `whsec_` it is base64, as in Standard Webhooks."""
    events: list[Event] = Field(default_factory=lambda: list(get_args(Event)))
    """The types of event to send. Default: all."""

    def key(self) -> bytes:
        """Returns the bytes that deliveries are signed with."""
        if self.secret.startswith("whsec_"):
            return base64.b64decode(self.secret.removeprefix("whsec_") + "==")
        return self.secret.encode()

    @model_validator(mode="after")
    def _secret_is_usable(self) -> Self:
        try:
            usable = bool(self.key())
        except ValueError:
            usable = False
        if not usable:
            raise mistake("what follows whsec_ must be base64. Make it with `openssl rand -base64 32`.", "secret")
        return self
