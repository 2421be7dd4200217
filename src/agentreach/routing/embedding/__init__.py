"""Turns text into vectors for semantic search, with a local model or a remote endpoint."""

from importlib.util import find_spec

from agentreach.config.models import RoutingSettings
from agentreach.core.errors import needs_extra
from agentreach.routing.embedding.embedders import Embedder, EndpointEmbedder, LocalEmbedder

DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"

_EXTRA = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "sentencepiece", "tokenizers")


def embedder_for(settings: RoutingSettings) -> Embedder | None:
    """Returns the embedder that the settings ask for, or None if search is to use words alone.

    No model is loaded until the embedder is started. If the `semantic` extra is missing, the default model is skipped,
    but a model that the settings name is an error.
    """
    if settings.endpoint:
        return EndpointEmbedder(settings.endpoint)
    if settings.model == "none":
        return None
    missing = next((name for name in _EXTRA if not find_spec(name)), None)
    if missing and settings.model:
        with needs_extra("semantic"):
            raise ModuleNotFoundError(name=missing)
    return None if missing else LocalEmbedder(settings.model or DEFAULT_MODEL)
