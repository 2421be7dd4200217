"""The secrets that a config holds, apart from those that its adapters know of."""

from agentreach.config.load import Config
from agentreach.core.secrets import Secrets

# A trial key such as "agent-key" is no secret, and hiding it would garble the errors that speak of it.
_SHORTEST_KEY = 12


def secrets_of(config: Config, secrets: Secrets | None = None) -> Secrets:
    """A reloaded config's are added to the `secrets` there are."""
    secrets, settings = secrets or Secrets(config.settings.not_secret), config.settings
    own_keys = {*settings.keys().values(), settings.secret_key or ""}
    for key in own_keys:
        if len(key) >= _SHORTEST_KEY:
            secrets.add(key)
    secrets.add_variables({name: value for name, value in config.variables.items() if value not in own_keys})
    for credential in settings.credentials.values():
        for value in credential.secrets():
            secrets.add(value)
    for url in (settings.store, settings.redis):
        secrets.add_url(url or "")
    if settings.llm and settings.llm.api_key:
        secrets.add(settings.llm.api_key)
    if settings.routing.endpoint and settings.routing.endpoint.api_key:
        secrets.add(settings.routing.endpoint.api_key)
    return secrets
