import aiohttp

from tests.support.serving import serving


async def test_a_wrong_method_is_told_each_allowed_method_once(start):
    allowed = {"/v1/call": "POST", "/v1/session": "PUT, PATCH", "/v1/admin/audit": "GET", "/metrics": "GET"}
    async with serving(await start()) as url, aiohttp.ClientSession(url) as client:
        for path, methods in allowed.items():
            async with client.delete(path) as response:
                assert (response.status, response.headers["Allow"]) == (405, methods)
