"""Finds or downloads an embedding model's files, and converts its weights to an ONNX graph where needed.

A hub name needs the network once. `HF_ENDPOINT` names a mirror, `HF_HOME` the cache, and `HF_TOKEN` a token. A folder
is relative to reach.yaml, and needs `tokenizer.json` with `model.onnx`, `onnx/model.onnx`, or a BERT or RoBERTa
`config.json` and `model.safetensors`.

Safetensors weights are turned once into an int8 ONNX graph, which is kept under `HF_HOME`. The model runs on one core
in a child process, and reads the first 192 tokens of a text.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from huggingface_hub import cached_assets_path, model_info, snapshot_download

from agentreach.core import codec
from agentreach.core.codec import JsonObject

_WEIGHTS = "model.safetensors"
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ["config.json", "1_Pooling/config.json", "tokenizer.json", "sentencepiece.bpe.model"]
_HUB_SECONDS = 5
_GRAPH_FORMAT = 1
"""Increase this whenever the built graph changes, so that older graphs and their vectors are not reused."""


class ModelFiles(NamedTuple):
    """A model's folder, its ONNX graph, and an identity that changes whenever the model's file does."""

    folder: Path
    graph: Path
    identity: str


def settings_in(path: Path) -> JsonObject:
    """Reads a JSON settings file, or returns an empty object if the file does not exist."""
    return json.loads(path.read_bytes()) if path.exists() else {}


def pools_first_token(folder: Path) -> bool:
    """Returns whether the model takes a text's vector from its first token, instead of the mean of all tokens."""
    return bool(settings_in(folder / "1_Pooling" / "config.json").get("pooling_mode_cls_token"))


def model_files(model: str) -> ModelFiles:
    """Returns the files of a model, given its name on the hub or the absolute path of its folder."""
    folder = Path(model) if Path(model).is_absolute() else _from_hub(model)
    source = _source(folder)
    if source is None:
        raise FileNotFoundError(
            f"{folder} needs tokenizer.json, with model.onnx or else a BERT or RoBERTa config.json and {_WEIGHTS}"
        )
    stat = source.stat()
    identity = codec.digest([_GRAPH_FORMAT, str(source), stat.st_size, stat.st_mtime])[:16]
    return ModelFiles(folder, _built(source, identity) if source.name == _WEIGHTS else source, identity)


def _can_build(folder: Path) -> bool:
    config = settings_in(folder / "config.json")
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta")
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


def _source(folder: Path) -> Path | None:
    """Returns the model file to use, if any.

    Weights are preferred, since the int8 graph built from them is smaller and faster than a shipped graph.
    """
    if not any((folder / name).exists() for name in ("tokenizer.json", "sentencepiece.bpe.model")):
        return None
    names = (_WEIGHTS, *_GRAPHS) if _can_build(folder) else _GRAPHS
    return next((folder / name for name in names if (folder / name).exists()), None)


def _from_hub(name: str) -> Path:
    """Returns a hub model's folder, using the network only if the model is not cached. HF_ENDPOINT names a mirror."""
    with suppress(OSError):
        if _source(folder := Path(snapshot_download(name, allow_patterns=_SETTINGS, local_files_only=True))):
            return folder
    try:
        # A download would wait for ever behind a firewall that drops packets.
        model_info(name, timeout=_HUB_SECONDS)
    except Exception as error:
        raise ConnectionError(
            f"it is not on this machine, and the hub did not give it ({str(error)[:150]}). "
            "Set HF_ENDPOINT to a mirror, or routing.model to a folder or none"
        ) from error
    print(f"Downloading the embedding model {name}. Search is lexical until it is here.", file=sys.stderr)
    folder = Path(snapshot_download(name, allow_patterns=_SETTINGS))
    for wanted in (_WEIGHTS, *_GRAPHS) if _can_build(folder) else _GRAPHS:
        if _source(folder := Path(snapshot_download(name, allow_patterns=[*_SETTINGS, f"{wanted}*"]))):
            break
    return folder


def _built(weights: Path, identity: str) -> Path:
    """Returns the cached graph for these weights, and builds the graph first if no process has done so."""
    cache = cached_assets_path("agentreach", subfolder="graphs")
    first_token = pools_first_token(weights.parent)
    graph = cache / f"{identity}-{'first' if first_token else 'all'}" / "model.onnx"
    if not graph.exists():
        from agentreach.routing.embedding.graph import build

        with FileLock(cache / f"{identity}.lock"):
            if not graph.exists():
                # The folder appears whole or not at all, even if this process is killed.
                shutil.rmtree(draft := cache / f"{identity}.draft", ignore_errors=True)
                draft.mkdir()
                build(
                    settings_in(weights.with_name("config.json")), weights, draft / graph.name, first_token=first_token
                )
                draft.rename(graph.parent)
    return graph
