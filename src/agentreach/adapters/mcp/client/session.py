"""The SDK's client session, with a way to prepare a request without its models."""

from mcp import ClientSession
from mcp.shared.dispatcher import CallOptions
from pydantic_core import to_jsonable_python

from agentreach.core.codec import JsonObject


class Session(ClientSession):
    """Negotiates with a server and answers its requests.

    A call does not go through `send_request`, which would copy the arguments and the result into models that Reach has
    no use for.
    """

    def stamp(self, method: str, params: JsonObject) -> CallOptions:
        """Adds the `_meta` that the agreed revision requires to `params`, and returns the headers that it requires."""
        request, options = {"method": method, "params": params}, CallOptions()
        self._stamp(request, options)
        if self.discover_result:
            if self._x_mcp_header_maps.get(params.get("name", "")):
                # The SDK would not repeat a Decimal in its header.
                params = to_jsonable_python(params)
            for name, value in self._headers_for_params(request, params, None).items():
                options["headers"][name.lower()] = value
        return options
