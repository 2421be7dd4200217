"""The top level of reach.yaml, and the sections that have no module of their own."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    ImportString,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from agentreach.config.access import AgentSettings, JwtSettings, Key, OperatorSettings, ProviderSettings, RoleSettings
from agentreach.config.credentials import Credential, Service
from agentreach.config.models import LlmSettings, RoutingSettings
from agentreach.config.observability import AuditSettings, WebhookSettings
from agentreach.config.testing import MockOverride, RecordingSettings, SourceOverride
from agentreach.config.urls import HttpUrl
from agentreach.core import limits
from agentreach.core.clock import DAY
from agentreach.core.model import Location, Model, Seconds, mistake, suggest
from agentreach.core.pages import Pagination
from agentreach.core.spec import Mask, ToolSettings


class ResultSettings(Model):
    """How much of a result the model is shown, and how long the whole result is kept."""

    budget: int = Field(default=2000, ge=1)
    """Tokens of data that the model is shown."""
    text_budget: int = Field(default=10_000, ge=1)
    """Tokens of text, which may be a file about to be edited."""
    whole: int | None = Field(default=None, ge=1)
    """A result of up to this many tokens is shown whole, unless its call or tool has a budget of its own."""
    tokenizer: ImportString[Callable[[str], int]] | None = None
    """`module:function`, which counts the tokens in a text. Default: a built-in estimate."""
    lifetime: Seconds = DAY
    """How long a result can be read, or referred to."""
    quota: int = Field(default=2 * 1024**3, ge=1)
    """Bytes of results that each agent may keep. Past this, that agent's oldest results are deleted early."""
    query_timeout: Seconds = 5
    """How long a filter or sort on a stored result may run."""
    summary_timeout: Seconds = 8
    """How long a tool with `summarize` waits for the model, before the plain view is used."""

    @field_validator("tokenizer", mode="wrap")
    @classmethod
    def _importable(cls, given: Any, load: ValidatorFunctionWrapHandler) -> Any:
        try:
            return load(given)
        except ValidationError:
            raise
        except Exception as error:
            raise mistake(f"{given} failed to load: {type(error).__name__}: {error}") from None


class ScriptSettings(Model):
    """The limits on each script that a model writes, and on how many run at once."""

    cpu: Seconds = 10
    """Seconds for which a script may compute. The time that it waits for tools is not counted."""
    memory: int = Field(default=256 * 1024**2, ge=1024**2)
    """Bytes of memory that a script may use."""
    calls: int = Field(default=1000, ge=1, le=limits.REQUEST_OPERATIONS)
    """How many calls a script may make."""
    workers: int = Field(default=32, ge=1)
    """How many scripts may run at once in one server process. One agent may have a quarter of them."""


_UNFILLED = re.compile(r"\$[A-Z_][A-Z\d_]*|\$\{\w+\}|\$\(\w+\)|%\w+%|\{\{ *[\w.]+ *\}\}")


class ToolEntry(ToolSettings):
    """Tool settings, and one adapter key."""

    model_config = ConfigDict(extra="allow")


class SourceEntry(Model):
    """One adapter key, and how that source's tools are named and changed."""

    model_config = ConfigDict(extra="allow")

    prefix: str | None = None
    """Put before each tool's name, with an underscore. Default: the source's name."""
    overrides: dict[str, SourceOverride] = Field(default_factory=dict)
    """By the source's own name for a tool, or a glob. An exact name wins over a glob."""
    paginate: Pagination | Literal[False] | None = None
    """How its tools' pages are linked, where Reach cannot tell. An override wins."""
    follow_changes: bool = False
    """Accept the source's changes to a tool's definition without review."""
    optional: bool = False
    """An unset variable or a mistake in its adapter's settings takes this source offline, and Reach still starts."""
    guard_by_name: bool = False
    """A glob's `repeats: run` skips each tool whose name says that it pays, sends, deletes or the like."""


class ServerSettings(Model):
    """The server's public address, and the host names and web origins that it accepts."""

    hosts: list[str] = Field(default_factory=list)
    """Host names that the server answers to, besides loopback and plain addresses."""
    origins: list[str] = Field(default_factory=list)
    """Web origins that may call the server, besides its own."""
    public_url: HttpUrl | None = None
    """The address at which people and clients reach this server. Links that Reach hands out start with it."""


class ApprovalSettings(Model):
    """How long a held call waits, and how a person reaches it."""

    lifetime: Annotated[Seconds, Field(le=365 * DAY)] | None = None
    """Seconds until a held call expires. Default: 15 minutes, or 24 hours for a tool with an `approver`."""
    link_without_sign_in: bool = False
    """The webhook also carries a link with which anyone can decide, unless the tool has an `approver`."""


class Settings(Model):
    """The settings in reach.yaml."""

    store: str | None = None
    """`memory`, a SQLite file, or a `postgresql://` URL. Default: .reach/reach.db beside this file."""
    redis: str | None = Field(default=None, pattern=r"^(rediss?|unix)://")
    """Where replicas share rate limits, breakers and back-end concurrency."""
    secret_key: Key | None = None
    """Encrypts what the store keeps whole. PostgreSQL needs it. For SQLite, the default is a key file beside it."""
    server: ServerSettings = ServerSettings()
    llm: LlmSettings | None = None
    routing: RoutingSettings = RoutingSettings()
    results: ResultSettings = ResultSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    scripts: ScriptSettings = ScriptSettings()
    audit: AuditSettings = AuditSettings()
    """How long records are kept, and where they are exported."""
    webhook: WebhookSettings | None = None
    """The receiver of pending approvals, their decisions, and alerts."""

    credentials: dict[str, Credential] = Field(default_factory=dict)
    services: dict[str, Service] = Field(default_factory=dict)
    """What several HTTP tools share: base URL, credential, headers and envelope."""
    tools: dict[str, ToolEntry] = Field(default_factory=dict)
    sources: dict[str, SourceEntry] = Field(default_factory=dict)
    overrides: dict[str, MockOverride] = Field(default_factory=dict)
    """Mocks for tests, by a tool's full name or a glob. Each replaces the back end and keeps every other setting."""
    recording: RecordingSettings | None = None
    """Saves back ends' answers in a file, or serves them from that file with no back end and no secret."""
    name_limit: int = Field(default=64, ge=16, le=64)
    """The longest tool name that models are shown. Lower it for a client that adds a prefix of its own."""

    operator_key: Key | None = None
    """The admin's key. Default: made on first start, and shown only on a terminal."""
    operators: dict[str, OperatorSettings] = Field(default_factory=dict)
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    agents: dict[str, AgentSettings] = Field(default_factory=dict)
    default_agent: str | None = None
    """The agent that `reach mcp` serves when it is given no `--agent`."""
    roles: dict[str, RoleSettings] = Field(default_factory=dict)
    """Sets of grants that agents can share."""
    jwt: JwtSettings | None = None
    normalizers: dict[str, str | SkipJsonSchema[Callable[[Any], Any]]] = Field(default_factory=dict)
    """Your own, each a function or `file.py:function`, for a schema's `format` or a tool's `normalize` to name."""
    mask: list[Mask] = Field(default_factory=list)
    """Masks that apply to every tool."""
    not_secret: list[str] = Field(default_factory=list)
    """Variables, headers or parameters whose values are not secrets, although their names sound so."""
    sensitive_words: list[str] = Field(default_factory=lambda: ["delete", "wipe", "删除", "清空"])
    """A request that holds one of these needs approval for any call but a read."""
    request_guard: bool = True
    """Whether to hold a call that cannot be traced to the user's words, once its session has taken in a result."""

    @property
    def has_sign_in(self) -> bool:
        """Whether people can sign in with the company's identity provider."""
        return bool(self.jwt and self.jwt.sign_in)

    def keys(self) -> dict[Location, str]:
        """Returns every access key in the config, by its location."""
        found: dict[Location, str | None] = {("operator_key",): self.operator_key}
        for name, operator in self.operators.items():
            found["operators", name, "key"] = operator.key
        for name, provider in self.providers.items():
            found["providers", name, "key"] = provider.key
        for name, agent in self.agents.items():
            found["agents", name, "key"] = agent.key
            found["agents", name, "host_key"] = agent.host_key
        return {where: key for where, key in found.items() if key}

    @field_validator("tools", mode="before")
    @classmethod
    def _few_enough(cls, tools: Any) -> Any:
        """Refuses too many tools at once. The registry's own check comes only after each tool has been validated."""
        if isinstance(tools, dict) and (refusal := limits.too_many_tools(len(tools))):
            raise mistake(refusal)
        return tools

    @field_validator("store")
    @classmethod
    def _store_is_meant(cls, store: str | None) -> str | None:
        """Refuses a near miss for a kind of store. It would name a file, and keep data where nobody expects it."""
        store = store and store.strip()
        word = (store or "").lower()
        if word in ("memory", ":memory:", "sqlite:///:memory:"):
            return "memory"
        if "\0" in word:
            raise mistake("a file's name cannot hold a NUL character")
        if word in ("sqlite", "sqlite3", "postgres", "postgresql", "redis", "none", "in-memory", "in_memory"):
            raise mistake(
                f"expected `memory`, a postgresql:// URL or a SQLite file. For a file named so, write ./{store}"
            )
        return store

    @model_validator(mode="after")
    def _keys_differ(self) -> Self:
        first: dict[str, Location] = {}
        for where, key in self.keys().items():
            if first.setdefault(key, where) != where:
                raise mistake(f"this is the same key as {'.'.join(map(str, first[key]))}. Each needs its own.", *where)
        return self

    @model_validator(mode="after")
    def _keys_are_filled_in(self) -> Self:
        """Refuses a key that is an unexpanded variable, because anyone could guess such a key."""
        for where, key in (self.keys() | {("secret_key",): self.secret_key or ""}).items():
            if _UNFILLED.fullmatch(key):
                raise mistake(
                    "this names a variable. Write ${NAME} in reach.yaml, and pass its value in Python.", *where
                )
        return self

    @model_validator(mode="after")
    def _browsers_can_reach_the_server(self) -> Self:
        needs = "this needs server.public_url, the address at which browsers reach this server"
        if self.has_sign_in and not self.server.public_url:
            raise mistake(needs, "jwt", "sign_in")
        if self.approvals.link_without_sign_in and not self.server.public_url:
            raise mistake(needs, "approvals", "link_without_sign_in")
        return self

    @model_validator(mode="after")
    def _roles_exist(self) -> Self:
        for name, agent in self.agents.items():
            for role in set(agent.roles) - set(self.roles):
                raise mistake(f"no role is named '{role}'. {suggest(role, self.roles)}", "agents", name, "roles")
        return self

    @model_validator(mode="after")
    def _default_agent_exists(self) -> Self:
        if (name := self.default_agent) is not None and name not in self.agents:
            raise mistake(f"no agent is named '{name}'. {suggest(name, self.agents)}", "default_agent")
        return self

    @model_validator(mode="after")
    def _jwt_agents_exist(self) -> Self:
        named = [self.jwt.agent, *self.jwt.agents.values()] if self.jwt else []
        for name in named:
            if name and name not in self.agents:
                raise mistake(f"no agent is named '{name}'. {suggest(name, self.agents)}", "jwt")
        return self
