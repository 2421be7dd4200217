"""Runs an embedding model on ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from agentreach.routing.embedding.files import ModelFiles, pools_first_token

_MOST_TOKENS = 192


class Encoder:
    """Holds a loaded model and its tokeniser, and runs the model on one thread."""

    def __init__(self, files: ModelFiles) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Without this, 8-bit products overflow on processors that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(files.graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._tokenise = _tokeniser(files.folder)
        self._first_token = pools_first_token(files.folder)

    def encode(self, text: str) -> NDArray[np.float32]:
        """Returns the vector of a text. Only the first `_MOST_TOKENS` tokens of the text are read."""
        ids = np.array([self._tokenise(text)], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        states = np.atleast_2d(output[0])
        return np.asarray(states[0] if self._first_token else states.mean(axis=0), np.float32)


def _tokeniser(folder: Path) -> Callable[[str], list[int]]:
    if (pieces := folder / "sentencepiece.bpe.model").exists():
        # XLM-RoBERTa's vocabulary takes a fifth of the memory here that it does in `tokenizers`.
        from sentencepiece import SentencePieceProcessor

        processor = SentencePieceProcessor(str(pieces))
        start, end, unknown = 0, 2, 3
        return lambda text: [
            start,
            *(piece + 1 if piece else unknown for piece in processor.encode(text)[: _MOST_TOKENS - 2]),
            end,
        ]

    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    return lambda text: list(tokenizer.encode(text, padding=None, truncation=Truncation(_MOST_TOKENS)).ids)
