"""The settings that say who may do what: the `agents`, `roles`, `operators`, `jwt` and `providers` sections."""

from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from agentreach.config.urls import HttpUrl
from agentreach.core.grant import Grant, Names
from agentreach.core.model import Model, Rate, Seconds, mistake

Key = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class AgentSettings(Model):
    """An agent's keys, grants and limits."""

    key: Key | None = None
    """The key that lets the agent call tools, and nothing else."""
    host_key: Key | None = None
    """The key for the agent's host. It can also open sessions, set their context and approve calls."""
    grants: list[Grant] = Field(default_factory=list)
    """The tools that the agent may call, and with which arguments."""
    roles: Names = Field(default_factory=list)
    """Adds the grants of these entries of `roles`."""
    rate: Rate | None = None
    """A rate limit over all the agent's calls."""
    session_rate: Rate | None = None
    """A rate limit for each of the agent's sessions."""
    expose: Literal["all", "search", "auto", "ask"] = "auto"
    """What the model is shown: `all` its tools, the built-in tools that `search` them, or only `ask`.

    With `auto`, the tools are listed if they fit in about 4,000 tokens, and are searched otherwise.
    """
    scripts: bool | None = None
    """False refuses scripts, and true always offers `run_code`. Default: it is offered beside the tools that search."""
    pin: Names = Field(default_factory=list)
    """Tools that the model always sees directly."""


class RoleSettings(Model):
    """A set of grants that several agents can share."""

    grants: list[Grant] = Field(default_factory=list)
    """The grants that each agent with this role gets."""


class OperatorSettings(Model):
    """An operator's key and roles."""

    key: Key | None = None
    """The key that the operator signs in with."""
    roles: Names = Field(default_factory=list)
    """The operator's roles: admin, approver, auditor, metrics, or roles of your own."""
    tenant: str | None = Field(default=None, min_length=1)
    """Confines the operator to this tenant's calls, whatever the roles. The operator can change nothing shared."""


# Only asymmetric algorithms are allowed. With a shared secret, whoever can check a token can also make a token.
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]


def is_secure(url: str) -> bool:
    """Returns whether a URL is HTTPS or local. Whoever can change signing keys in transit can sign in as anyone."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1"))


def _secure(url: str) -> str:
    if not is_secure(url):
        raise mistake("this must be an https URL, or an http one on localhost")
    return url


SecureUrl = Annotated[HttpUrl, AfterValidator(_secure)]


class SignInSettings(Model):
    """Reach's registration with the identity provider, through which people sign in from a browser."""

    client_id: Key
    """The id that the provider gave Reach."""
    client_secret: Key | None = Field(default=None, repr=False)
    """The secret that the provider gave Reach."""
    scope: Names = Field(default_factory=list)
    """Scopes to ask for besides `openid`, such as the one that puts groups in the ID token."""
    client_auth: Literal["basic", "body"] = "basic"
    """Where the provider expects the client's id and secret."""


class JwtSettings(Model):
    """How tokens from an identity provider are checked, and mapped to agents and operator roles."""

    issuer: str = Field(min_length=1)
    """The issuer, exactly as tokens have it in `iss`."""
    audience: Names = Field(min_length=1)
    """A token's `aud` must hold one of these. A token with no `aud` must have one as its `client_id`."""
    jwks_url: SecureUrl | None = None
    """The URL of the issuer's signing keys. Default: the URL in the issuer's metadata."""
    algorithms: list[Algorithm] = Field(default_factory=lambda: list(get_args(Algorithm)), min_length=1)
    """The accepted signatures. Default: RS, PS and ES 256 to 512, and EdDSA."""
    leeway: float = Field(default=30, ge=0, le=300)
    """Seconds by which the issuer's clock may differ."""
    scopes: list[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]] = Field(default_factory=list)
    """A token must have all of these, or it gets 403 `insufficient_scope`. Clients are told to ask for them.

    For Entra ID's `api://APP/x`, an `x` in `scp` counts.
    """
    public_url: SecureUrl | None = None
    """Where MCP clients are told that this server is. Default: `server.public_url`, or else the request's address."""

    agent_claim: str | None = None
    """The claim that says which agent a token calls as."""
    agents: dict[str, str] = Field(default_factory=dict)
    """The agent for each value of that claim. Default: the value is the agent's name."""
    roles_claim: str = "roles"
    """The claim that holds the token's groups."""
    roles: dict[str, Names] = Field(default_factory=dict)
    """The operator roles for each value of `roles_claim`. Other values give none."""
    agent: str | None = None
    """The agent of a token that has neither an agent nor a role. Without it, such a token gets 403."""
    tenant_claim: str | None = None
    """The claim that names the tenant of a token's user or operator. An operator's token must then have it."""
    context: dict[str, str] = Field(default_factory=dict)
    """The claim for each key of the session's context. Dots lead into objects."""
    sign_in: SignInSettings | None = None
    """Lets operators log in to the console with this provider, and users confirm the accounts that they connect."""

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if not (self.jwks_url or is_secure(self.issuer)):
            raise mistake("with no jwks_url, this must be an https URL", "issuer")
        if self.sign_in and not is_secure(self.issuer):
            raise mistake("with sign_in, this must be an https URL", "issuer")
        if self.agents and not self.agent_claim:
            raise mistake("this needs agent_claim, the claim whose values these are", "agents")
        if not (self.agent or self.agent_claim or self.roles):
            raise mistake("say whom a token stands for, with agent, agent_claim or roles")
        return self


class ProviderSettings(Model):
    """A service that registers its own tools."""

    key: Key | None = None
    """The key that the provider registers its tools with."""
    prefix: str = Field(min_length=1)
    """The prefix that the names of the provider's tools must start with."""
    hosts: Names = Field(default_factory=list)
    """The only hosts that its tools may reach: names, `name:port` or globs."""
    heartbeat: Seconds = 30
    """Seconds between its heartbeats. A tool is offline once three are missed."""
