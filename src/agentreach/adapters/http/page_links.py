"""Points a tool's request at the next page, where the back end gave that page's URL."""

from urllib.parse import unquote, unquote_plus, urlsplit

from agentreach.adapters.transport.request import Request
from agentreach.adapters.transport.urls import origin_of
from agentreach.core.call import Call
from agentreach.core.errors import ConfigError, Declined
from agentreach.core.pages import Pagination
from agentreach.core.secrets import Secrets
from agentreach.pagination.scheme import POSITIONS, plain


def follow_link(request: Request, call: Call, link: str, secrets: Secrets) -> None:
    """Changes a request's URL to that of the next page. Raises Declined if the link leads out of the tool's endpoint.

    The request was built from arguments that the grants admitted, so it keeps its own parameters. The link only adds to
    them, and moves the position among the pages.
    """
    origin = origin_of(request.url)
    try:
        is_home = origin_of(link) == origin
    except ConfigError:
        is_home = False
    if not is_home:
        raise Declined("Its link leads to another origin, where the tool's credential must not go.")
    here, there = urlsplit(request.url), urlsplit(link)
    own = [pair for pair in _pairs(here.query) if plain(pair[0]) not in POSITIONS]
    names = {name for name, _ in own}
    # A link may repeat a key in the query, which the credential adds again.
    added = [pair for pair in _pairs(there.query) if pair[0] not in names and not secrets.found_in(pair[1].encode())]
    query = "&".join(written for _, written in own + added)
    request.url = origin + _path(here.path, there.path, call) + (f"?{query}" if query else "")


def _pairs(query: str) -> list[tuple[str, str]]:
    """Returns each parameter's name, and the parameter as it is written."""
    return [(unquote_plus(pair.partition("=")[0]), pair) for pair in query.split("&") if pair]


def _path(own: str, linked: str, call: Call) -> str:
    setting, stem = call.tool.spec.paginate, own.rstrip("/")
    if isinstance(setting, Pagination) and setting.next_url:
        return linked
    if linked.startswith(f"{stem}/") and ".." not in unquote(linked).replace("\\", "/").split("/"):
        return linked
    # GitHub, for one, links to the same list under its repository's id.
    if linked.rstrip("/").rpartition("/")[2] == stem.rpartition("/")[2]:
        return own
    raise Declined("Its link leads to another endpoint. The operator can allow that with `paginate.next_url`.")
