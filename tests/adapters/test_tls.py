"""TLS to databases and WebSockets. The names in `.test` lead to this test's own servers on loopback."""

import asyncio
import shutil
import socket
import ssl
import subprocess
from types import SimpleNamespace
from urllib.parse import urlsplit

import asyncpg
import pytest
import trustme

from agentreach.core.errors import StoreError
from tests.support import mariadb, postgres
from tests.support.daemons import UNPRIVILEGED, scratch_folder
from tests.support.serving import until
from tests.support.shops.websocket import WebSocketShop

ENCRYPTED = {
    "postgres": "SELECT ssl AS encrypted FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
    "mariadb": "SELECT variable_value <> '' AS encrypted FROM information_schema.session_status"
    " WHERE variable_name = 'Ssl_cipher'",
}
OPTIONS = {"postgres": ("sslrootcert", "sslmode=disable"), "mariadb": ("ssl_ca", "ssl=false")}


@pytest.fixture(scope="module")
def files():
    authority = trustme.CA()
    with scratch_folder() as folder:
        authority.cert_pem.write_to_path(ca := folder / "ca.pem")
        authority.issue_cert("shop.test").private_key_and_cert_chain_pem.write_to_path(server := folder / "server.pem")
        authority.issue_cert("reach.test").private_key_and_cert_chain_pem.write_to_path(client := folder / "client.pem")
        server.chmod(0o600)
        if UNPRIVILEGED:
            shutil.chown(server, UNPRIVILEGED["user"])
        yield SimpleNamespace(ca=str(ca), server=str(server), client=str(client))


@pytest.fixture(autouse=True)
def names(monkeypatch):
    resolve = socket.getaddrinfo

    def on_loopback(host, *rest, **options):
        return resolve("127.0.0.1" if str(host).endswith(".test") else host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(params=["postgres", "mariadb"])
async def database(request, files):
    if request.param == "mariadb":
        with mariadb.server(f"--ssl-cert={files.server}", f"--ssl-key={files.server}") as url:
            yield request.param, url
        return
    with postgres.server() as url:
        admin = await asyncpg.connect(f"{url}/postgres")
        for name, value in {"ssl_cert_file": files.server, "ssl_key_file": files.server, "ssl": "on"}.items():
            await admin.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        await admin.execute("SELECT pg_reload_conf()")
        await until(lambda: admin.fetchval("SELECT current_setting('ssl')::boolean"))
        await admin.close()
        yield request.param, f"{url}/postgres"


@pytest.fixture
def ask(start):
    async def ask(kind, url, host, options=""):
        sql = {"url": f"{url.replace('127.0.0.1', host)}?{options}", "query": ENCRYPTED[kind]}
        return await (await (await start(store="memory", tools={"it": {"retry": 0, "sql": sql}})).session()).call("it")

    return ask


async def test_a_database_elsewhere_must_prove_its_name_unless_the_url_says_otherwise(
    database, files, ask, monkeypatch
):
    ca, off = OPTIONS[database[0]]

    assert (await ask(*database, "shop.test", f"{ca}={files.ca}")).data == [{"encrypted": True}]
    assert (await ask(*database, "shop.test", off)).data == [{"encrypted": False}]
    for refused in (await ask(*database, "shop.test"), await ask(*database, "other.test", f"{ca}={files.ca}")):
        assert (refused.error.code, refused.error.executed) == ("tool_offline", "no")
        assert "certificate" in refused.error.message
    monkeypatch.setenv("SSL_CERT_FILE", files.ca)
    assert (await ask(*database, "shop.test")).data == [{"encrypted": True}]


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
async def test_mysql_can_verify_the_ca_alone_as_its_own_certificate_needs(database, files, ask, tmp_path):
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")

    assert (await ask(*database, "other.test", f"ssl-mode=VERIFY_CA&ssl_ca={files.ca}")).data == [{"encrypted": True}]
    assert (await ask(*database, "other.test", f"ssl_mode=verify_ca&ssl_ca={other}")).error.code == "tool_offline"
    assert (await ask(*database, "other.test", "sslMode=REQUIRED")).data == [{"encrypted": True}]
    assert (await ask(*database, "other.test", "ssl=no")).data == [{"encrypted": False}]


async def test_a_database_elsewhere_that_offers_no_tls_is_not_used_in_the_clear(postgres_server, mariadb_server, ask):
    for kind, url in {"postgres": f"{postgres_server}/postgres", "mariadb": mariadb_server}.items():
        error = (await ask(kind, url, "shop.test")).error

        assert (error.code, error.executed) == ("tool_offline", "no")
        assert OPTIONS[kind][1] in error.message


async def test_a_websocket_checks_its_server_and_shows_its_own_certificate(start, files):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files.ca)
    context.load_cert_chain(files.server)
    context.verify_mode = ssl.CERT_REQUIRED
    shop, credentials = WebSocketShop(), {"both": {"mtls": {"ca": files.ca, "cert": files.client}}}
    credentials["trust"] = {"mtls": {"ca": files.ca}}

    async def echo(host, credential):
        websocket = {
            "url": f"wss://{host}:{port}",
            "message": {"method": "echo", "params": 1},
            "credential": credential,
        }
        reach = await start(store="memory", credentials=credentials, tools={"it": {"retry": 0, "websocket": websocket}})
        return await (await reach.session()).call("it")

    async with shop.serving(ssl=context) as port:
        for host, credential in [("shop.test", None), ("other.test", "both"), ("shop.test", "trust")]:
            error = (await echo(host, credential)).error
            assert (error.code, error.executed, shop.requests) == ("tool_offline", "no", [])
        assert (await echo("shop.test", "both")).data == 1


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_a_store_elsewhere_must_prove_its_name_unless_the_url_says_otherwise(database, files, start):
    url = database[1].replace("127.0.0.1", "shop.test")

    for options, encrypted in {f"sslrootcert={files.ca}": True, "sslmode=disable": False}.items():
        reach = await start(store=f"{url}?{options}", secret_key=postgres.SECRET_KEY)
        assert (await reach.engine.store.database.read(ENCRYPTED["postgres"]))[0][0] == encrypted
        await reach.close()
    with pytest.raises(StoreError, match=r"certificate.*sslmode=disable"):
        await start(store=url)


async def test_a_store_elsewhere_that_offers_no_tls_is_not_used_in_the_clear(postgres, start, monkeypatch):
    address = urlsplit(postgres)
    login = address.netloc.rpartition("@")[0]
    monkeypatch.setenv("PGHOST", "shop.test")
    monkeypatch.setenv("PGPORT", str(address.port))

    for hosts in (f"shop.test:{address.port}", f"localhost:{address.port},shop.test:{address.port}", ""):
        with pytest.raises(StoreError, match="sslmode=disable"):
            await start(store=f"postgresql://{login}@{hosts}{address.path}")


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_postgres_takes_channel_binding_and_a_folder_of_cas(database, files, ask, start, tmp_path, monkeypatch):
    async def connects(host, options):
        assert (await ask(*database, host, options)).data == [{"encrypted": True}]
        url = database[1].replace("127.0.0.1", host)
        await (await start(store=f"{url}?{options}", secret_key=postgres.SECRET_KEY)).close()

    required = "sslmode=require&channel_binding=require"
    await connects("127.0.0.1", required)
    await connects("shop.test", "sslmode=require&channel_binding=prefer")
    assert "channel_binding" in (await ask(*database, "shop.test", required)).error.message

    (folder := tmp_path / "certs").mkdir()
    shutil.copy(files.ca, folder)
    await asyncio.to_thread(subprocess.run, ["openssl", "rehash", folder], check=True)
    await connects("shop.test", f"sslrootcert={folder}")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    await connects("shop.test", "")
    await connects("shop.test", required)
    assert "certificate" in (await ask(*database, "other.test")).error.message
