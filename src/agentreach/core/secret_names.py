"""Tells from the name of a variable, header or parameter whether its value is a secret.

A name that sounds like a secret's is taken for one, unless its words show that it only names or describes something.

These count as secrets:

- every value under `credentials`, the `llm` key, and tokens and signatures made while running (a call's own, and the
  latest thousand)
- Reach's own keys, from 12 characters
- a URL's password, and any `${VARIABLE}`, header, query parameter or environment entry whose name has key, token,
  secret, password, credential, auth, cookie or signature in it, or ends in a word such as `PASS`, `PAT` or `JWT`
- the long last part of a URL whose variable has webhook in its name

A name that only describes a secret does not make its value one: `SSH_KEY_FILE`, `MAX_TOKENS`, `AUTH0_DOMAIN`,
`OAUTH_CLIENT_ID`. Some names are used both ways, such as `JIRA_PROJECT_KEY` and `ROUTING_KEY`, and their values are
hidden only if they look random. A value under `credentials` stays hidden whatever it is called. `not_secret` lists
further names, in any letter case.
"""

import re

from agentreach.core.identifiers import split_identifier
from agentreach.core.secret_matcher import SECRET_NAME

_SOUNDS_SECRET = re.compile(rf"{SECRET_NAME}|passphrase|passcode|_(?:pass|pat|jwt|bearer|sig|psk|salt)$")

# Products and ordinary words that merely contain a word such as "key" or "auth".
_UNRELATED = re.compile(
    r"authentik|authelia|keycloak|valkey|keydb|key_?vault|keyspace|keyword|keyboard|hotkey|monkey|turkey|hockey"
    r"|tokenizer|secretary|max_?\w*tokens|^_(?:old)?pwd$"
)
_AUTH0 = re.compile("auth0", re.IGNORECASE)  # Removed before the split, which would make it look like AUTH_0.
# As the last word, each of these makes the value a fact about a secret, as in SSH_KEY_FILE and OAUTH_CLIENT_ID.
_DESCRIBES = re.compile(
    r"_(?:file|filename|path|dir|sock|name|type|mode|method|scheme|user|username|ttl|timeout|id|arn|alias|domain|host"
    r"|hostname|port|ur[il]|endpoint|region|issuer|audience|scope|realm|provider|backend|strategy|alg|algorithm|format"
    r"|version|prefix|length|size|limit|count|budget|expiry|expiration|lifetime|age|seconds|minutes|hours|days"
    r"|enabled|disabled|required|policy|email)s?$"
)
# These ids open an interface by themselves, as the secret id of a Vault role does.
_SECRET_ID = re.compile(r"_(?:secret|session)_id$")
# These names are used both ways. A routing key is a queue's name for RabbitMQ, and a credential for PagerDuty.
_EITHER = re.compile(
    r"_(?:project|issue|epic|space|board|team|org|organization|workspace|tenant|repo|repository|component|plan|flag"
    r"|partition|sort|range|row|primary|foreign|unique|index|shard|lookup|group|cache|object|s3|routing|binding|queue"
    r"|topic|idempotency|dedup|locale|site)_?keys?$"
    r"|_token_id$|_(?:key|token|auth|signature)_(?:header|field|column|param|claim)$"
    r"|auth_(?:\w+_)?(?:tenant|org|organization|project|client|connection|source|database|db|server|mechanism|flow|role)$"
)
_PUBLIC = re.compile(r"_(?:public|publishable|pub)_?key$")
# Any of these outweighs a name that is used both ways, as in SECRET_PROJECT_KEY.
_SURELY_SECRET = re.compile(r"secret|private|passw")

_RANDOM = re.compile(r"[A-Za-z0-9+=]{20}|(?=[A-Za-z]{0,11}\d)[A-Za-z0-9]{12}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}|: ")
_SWITCHES = frozenset({"true", "false", "none", "null"})
AUTH_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) +", re.IGNORECASE)


def is_secret(name: str, value: str) -> bool:
    """Returns whether a value that goes by this name should be hidden.

    Args:
        name: The name of a variable, header or parameter, or `file:PATH` for the contents of a file.
        value: Its value, which decides where the name is used both for secrets and for identifiers.
    """
    words = _UNRELATED.sub("", "".join(f"_{word.lower()}" for word in split_identifier(_AUTH0.sub("_", name))))
    if not _SOUNDS_SECRET.search(words) or value.lower() in _SWITCHES:
        return False
    if name.startswith("file:") or _SECRET_ID.search(words) or AUTH_SCHEME.match(value):
        return True
    if _EITHER.search(words):
        return bool(_SURELY_SECRET.search(words) or _RANDOM.search(value))
    return not (_DESCRIBES.search(words) or _PUBLIC.search(words))
