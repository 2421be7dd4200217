"""The settings for reaching back ends: the `credentials` and `services` sections."""

import base64
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator
from pydantic.json_schema import SkipJsonSchema

from agentreach.config.urls import HttpUrl
from agentreach.core.model import LocalPath, Model, mistake

_KINDS = ("bearer", "basic", "oauth2", "user_oauth", "user_token", "header", "query", "mtls", "python")
_SET_BY_REACH = frozenset(
    {"client_id", "response_type", "redirect_uri", "scope", "state", "code_challenge", "code_challenge_method"}
)


def _one_line(value: str) -> str:
    if not value.isprintable():
        raise mistake("this holds a line break or another control character")
    return value


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise mistake(f"'{name}' is not a header name. Write one like X-Api-Key, without a colon or spaces.")
    return name


Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_one_line)]
HeaderName = Annotated[str, AfterValidator(_header_name)]


class Header(Model):
    """A secret that is sent in an HTTP header."""

    name: HeaderName
    """The header's name."""
    value: Line = Field(repr=False)
    """The secret."""


class Query(Model):
    """A secret that is sent as a query parameter."""

    name: Line
    """The parameter's name."""
    value: Line = Field(repr=False)
    """The secret."""


class Basic(Model):
    """A user name and password for HTTP Basic authentication."""

    username: str
    """The account's name."""
    password: str = Field(default="", repr=False)
    """The account's password."""

    @property
    def encoded(self) -> str:
        """The Base64 value for the Authorization header."""
        return base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


class OAuth2(Model):
    """The OAuth 2 client credentials grant."""

    token_url: HttpUrl
    """The provider's token endpoint."""
    client_id: Line
    """The id that the provider gave Reach."""
    client_secret: Line = Field(repr=False)
    """The secret that the provider gave Reach."""
    scope: str | list[str] = ""
    """The scopes to ask for, as text or a list."""
    params: dict[str, str] = Field(default_factory=dict)
    """Further fields of the token request, such as `audience`."""
    client_auth: Literal["basic", "body"] = "basic"
    """Where the token endpoint expects the client's id and secret."""


class UserOAuth(Model):
    """Each user's own account, which the user connects through the provider's consent page."""

    issuer: HttpUrl | None = None
    """The provider's address, under which its endpoints are discovered."""
    authorize_url: HttpUrl | None = None
    """The provider's consent page. With `token_url`, it takes the place of `issuer`."""
    token_url: HttpUrl | None = None
    """The provider's token endpoint."""
    revoke_url: HttpUrl | None = None
    """The provider's revocation endpoint, which ends a removed account's tokens. Default: `issuer` names it."""
    client_id: Line
    """The id that the provider gave Reach."""
    client_secret: Line | None = Field(default=None, repr=False)
    """The secret that the provider gave Reach. A public client has none."""
    scope: str | list[str] = ""
    """The scopes to ask for, as text or a list."""
    return_url: HttpUrl | None = None
    """The host's page that the browser comes back to, and that confirms who is signed in.

    Without it, company sign-in confirms the connection. Links also need `server.public_url`.
    """
    params: dict[str, str] = Field(default_factory=dict)
    """Further fields of the request for consent, such as `access_type: offline`."""
    client_auth: Literal["basic", "body"] = "basic"
    """Where the token endpoint expects the client's id and secret."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.issuer or (self.authorize_url and self.token_url)):
            raise mistake("give `issuer`, or both `authorize_url` and `token_url`")
        if taken := self.params.keys() & _SET_BY_REACH:
            raise mistake(f"Reach sets '{min(taken)}' itself", "params")
        return self

    @property
    def scopes(self) -> list[str]:
        """The scopes as a list."""
        return self.scope.split() if isinstance(self.scope, str) else self.scope


class UserToken(Model):
    """A key that the host stores for each user."""

    header: HeaderName | None = None
    """The header that carries the key. Default: it is sent as a bearer token."""
    connect_url: HttpUrl | None = None
    """The host's page at which a user enters the key. `needs_auth` links to it."""


class Mtls(Model):
    """The PEM files for mutual TLS, or for trusting a private certificate authority."""

    cert: LocalPath | None = None
    """The client's certificate."""
    key: LocalPath | None = None
    """The private key. Default: the key is in the same file as `cert`."""
    ca: LocalPath | None = None
    """A certificate authority to trust, in addition to the system's authorities."""

    @model_validator(mode="after")
    def _has_certificate(self) -> Self:
        if not self.cert and (self.key or not self.ca):
            raise mistake("this key is required", "cert")
        return self


class Credential(Model):
    """One way to authenticate, or several that a service wants together."""

    bearer: Line | None = Field(default=None, repr=False)
    """A token that is sent as `Authorization: Bearer`."""
    basic: Basic | None = None
    oauth2: OAuth2 | None = None
    user_oauth: UserOAuth | None = None
    user_token: UserToken | None = None
    header: Header | None = None
    query: Query | None = None
    mtls: Mtls | None = None
    python: str | SkipJsonSchema[Callable[..., Any]] | None = None
    """`file.py:function`, which is given each attempt's final request and the session's context."""
    hosts: list[str] = Field(default_factory=list)
    """The only hosts that may receive it: names, `name:port` or globs. Default: those of the tools that name it."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind)]
        if not kinds:
            raise mistake(f"give one of {', '.join(_KINDS)}")
        if len(rivals := [kind for kind in kinds if kind in ("bearer", "basic", "oauth2")]) > 1:
            raise mistake(f"{' and '.join(rivals)} share the Authorization header. Keep one.")
        if self.user_oauth and self.user_token:
            raise mistake("a user has one account for each credential. Keep one of user_oauth and user_token.")
        shared = {"authorization" if rivals else None, self.header and self.header.name.lower()}
        if self.per_user and self.user_header in shared:
            raise mistake(
                f"each user's own token goes in the {self.user_header} header. Remove the shared key from it."
            )
        if isinstance(self.python, str) and Path(self.python.rpartition(":")[0]).suffix != ".py":
            raise mistake("name a file and its function, as in sign.py:sign", "python")
        return self

    @property
    def per_user(self) -> bool:
        """Whether each user has an account of their own."""
        return bool(self.user_oauth or self.user_token)

    @property
    def user_header(self) -> str:
        """The lower-case name of the header that carries a user's own token."""
        return self.user_token.header.lower() if self.user_token and self.user_token.header else "authorization"

    def secrets(self) -> list[str]:
        """Returns every value that must not leave Reach, other than to the credential's own host."""
        found = [self.bearer, self.query and self.query.value, self.oauth2 and self.oauth2.client_secret]
        if self.user_oauth:
            found.append(self.user_oauth.client_secret)
        if self.header:
            # A back end may echo "Token abc" without its first word.
            found += [self.header.value, re.sub(r"^[A-Za-z-]+ +", "", self.header.value)]
        if self.basic:
            # With no password, the user name is the key.
            found += [self.basic.password or self.basic.username, self.basic.encoded]
        return [value for value in found if value]


class Envelope(Model):
    """A wrapper such as `{"code": 0, "data": …}` around every answer. Each field may be a dotted path."""

    code: str = "code"
    """The field that holds the code."""
    ok: Any = 0
    """The code that means success, or a list of them."""
    data: str = "data"
    """Where the result is. An answer without this field is delivered whole."""
    message: str | None = None
    """Where an error's text is. Default: the whole answer is quoted."""


class Service(Model):
    """The settings that the HTTP tools of one service share."""

    base_url: str | None = None
    """The start of each URL. For OpenAPI it replaces the description's first server, including that server's path."""
    credential: str | None = None
    """The name of an entry in `credentials`."""
    headers: dict[HeaderName, str] = Field(default_factory=dict)
    """Sent with every request. For OpenAPI, a header parameter of the same name is hidden from the model."""
    envelope: Envelope | None = None
