import httpx
import pytest

from tests.accounts.support import Provider
from tests.support.serving import serving, upstream


@pytest.fixture
async def provider():
    async with upstream(provider := Provider()) as provider.url:
        yield provider


@pytest.fixture
async def reach(provider, start, clock):
    return await start(**provider.settings(), clock=clock)


@pytest.fixture
async def ann(reach):
    return await reach.session("ann's", agent="bot", user="ann", tenant="acme")


@pytest.fixture
async def url(reach):
    async with serving(reach) as url:
        yield url


@pytest.fixture
async def http(url):
    async with httpx.AsyncClient(base_url=url, verify=False, trust_env=False) as http:
        yield http
