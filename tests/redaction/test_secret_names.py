import json

import pytest

from agentreach import Reach
from agentreach.core.secret_names import is_secret

RANDOM = "9f8Kq2Lm7Xc4Vb1Nz6Td3Ws5"

SECRETS = """
API_KEY OPENAI_API_KEY X-Api-Key apikey apiKey GITHUB_TOKEN PRIVATE-TOKEN Authorization Proxy-Authorization Cookie
AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AUTH0_CLIENT_SECRET OAUTH_TOKEN GITHUB_OAUTH BASIC_AUTH NPM_CONFIG__AUTH
AUTH_CODE PGPASSWORD MYSQL_PWD DB_PASS GITHUB_PAT GPG_PASSPHRASE SECRET_KEY_BASE VAULT_SECRET_ID AUTH_SESSION_ID
KEYCLOAK_ADMIN_PASSWORD VALKEY_PASSWORD SURVEYMONKEY_TOKEN Ocp-Apim-Subscription-Key X-Amz-Signature sig key
SERVICE_JWT NEXT_PUBLIC_API_KEY GOOGLE_CREDENTIALS API_KEY_PROD TOKEN_2 SECRET_PROJECT_KEY file:/run/secrets/db_user
""".split()  # noqa: SIM905
PLAIN = """
AUTH0_DOMAIN AUTH0_CLIENT_ID AUTH0_CONNECTION OAUTH_CLIENT_ID OAUTH_SCOPES AUTH_PROVIDER NEXTAUTH_URL KEYCLOAK_REALM
KEYCLOAK_CLIENT VALKEY_HOST AZURE_KEY_VAULT AWS_ACCESS_KEY_ID KMS_KEY_ARN keyId tokenType TOKEN_ENDPOINT JWT_ISSUER
SSH_KEY_FILE SSH_AUTH_SOCK MAX_TOKENS maxOutputTokens TOKEN_LIMIT COOKIE_DOMAIN SECRET_NAME SIGNATURE_VERSION PWD
STRIPE_PUBLISHABLE_KEY GIT_AUTHOR_NAME CASSANDRA_KEYSPACE X-Auth-Email PASSWORD_MIN_LENGTH BYPASS COMPAT
""".split()  # noqa: SIM905


def test_the_name_alone_tells_most_secrets_from_names_and_ids():
    for value in (RANDOM, "hunter-2"):
        assert [name for name in SECRETS if not is_secret(name, value)] == []
        assert [name for name in PLAIN if is_secret(name, value)] == []


@pytest.mark.parametrize(
    ("name", "identifier"),
    [
        ("JIRA_PROJECT_KEY", "WEB2"),
        ("SONAR_PROJECT_KEY", "acme_billing-service"),
        ("spaceKey", "DOCS"),
        ("PRIMARY_KEY", "order_id"),
        ("ROUTING_KEY", "orders.created"),
        ("AUTH_HEADER", "X-Api-Key"),
        ("authSource", "admin"),
    ],
)
def test_the_value_decides_where_a_name_is_used_both_ways(name, identifier):
    assert not is_secret(name, identifier)
    assert all(is_secret(name, value) for value in (RANDOM, "Bearer abc-1", "0b1f6c2e-52aa-4c1d-9e0f-7a1b"))


@pytest.mark.parametrize(("not_secret", "shown"), [([], "[redacted]"), (["SHELF_KEY"], "shelf-north-7")])
async def test_results_keep_names_ids_and_what_is_declared_not_secret(tmp_path, monkeypatch, not_secret, shown):
    plain = {"JIRA_PROJECT_KEY": "WEB2", "AUTH0_DOMAIN": "acme.eu.auth0.com", "OAUTH_CLIENT_ID": "client-81723"}
    given = {**plain, "SHELF_KEY": "shelf-north-7", "JIRA_TOKEN": RANDOM}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    references = {name: f"${{{name}}}" for name in given}
    headers = {"X-Shelf-Key": "${SHELF_KEY}"}
    tools = {
        "show": {"mock": {"data": references}},
        "shelf": {"http": {"url": "http://localhost/", "headers": headers}},
    }
    config = {"store": "memory", "routing": {"model": "none"}, "tools": tools, "not_secret": not_secret}
    (tmp_path / "reach.yaml").write_text(json.dumps(config))
    async with Reach.from_file(tmp_path / "reach.yaml") as reach:
        outcome = await (await reach.session()).call("show")
    assert outcome.data == {**plain, "SHELF_KEY": shown, "JIRA_TOKEN": "[redacted]"}
