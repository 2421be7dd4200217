"""A web application whose users each connect their own Gitea account, and see only their own repositories.

Set GITEA_URL, CLIENT_ID and CLIENT_SECRET as docs/guides/users-and-tenants.md describes, run this file, and open
http://127.0.0.1:8000/sign-in?user=ann&tenant=acme.
"""

import secrets
from html import escape
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, RedirectResponse
from starlette.routing import Route

from agentreach import CallError, Reach
from agentreach.server import mount


def application(reach):
    signed_in = {}

    async def sign_in(request):
        """Stands in for your own sign-in. This one believes whatever the address says."""
        signed_in[cookie := secrets.token_urlsafe()] = request.query_params["user"], request.query_params.get("tenant")
        response = RedirectResponse("/")
        response.set_cookie("visitor", cookie, httponly=True)
        return response

    async def session_of(request):
        if (cookie := request.cookies.get("visitor")) not in signed_in:
            raise HTTPException(401, "Open /sign-in?user=ann&tenant=acme first.")
        user, tenant = signed_in[cookie]
        return await reach.session(agent="assistant", user=user, tenant=tenant)

    async def repositories(request):
        outcome = await (await session_of(request)).call("my_repositories")
        if outcome.status == "needs_auth":
            return HTMLResponse(f'<a href="{escape(outcome.auth.url)}">Connect Gitea</a>')
        if not outcome.ok:
            raise HTTPException(502, outcome.text)
        items = "".join(f"<li>{escape(repository['full_name'])}</li>" for repository in outcome.data)
        return HTMLResponse(f"<h1>Your repositories</h1><ul>{items}</ul>")

    async def connected(request):
        """The credential's `return_url`. It tells Reach whose browser has come back from Gitea."""
        if id := request.query_params.get("connection"):
            try:
                await (await session_of(request)).confirm_connection(id)
            except CallError as error:
                raise HTTPException(403, error.message) from None
        return RedirectResponse("/")

    app = Starlette(routes=[Route("/", repositories), Route("/sign-in", sign_in), Route("/connected", connected)])
    mount(app, reach)
    return app


if __name__ == "__main__":
    uvicorn.run(application(Reach.from_file(Path(__file__).with_name("reach.yaml"))), port=8000)
