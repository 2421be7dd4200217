"""Text as vectors, from a local model or an endpoint."""

from importlib.util import find_spec

from agentreach.config.models import RoutingSettings
from agentreach.core.errors import needs_extra
from agentreach.routing.embedding.embedders import Embedder, EndpointEmbedder, LocalEmbedder

DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"

_EXTRA = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "sentencepiece", "tokenizers")


def embedder_for(settings: RoutingSettings) -> Embedder | None:
    """Costs nothing until it is started."""
    if settings.endpoint:
        return EndpointEmbedder(settings.endpoint)
    if settings.model == "none":
        return None
    missing = next((name for name in _EXTRA if not find_spec(name)), None)
    if missing and settings.model:
        with needs_extra("semantic"):
            raise ModuleNotFoundError(name=missing)
    return None if missing else LocalEmbedder(settings.model or DEFAULT_MODEL)
