"""Builds an int8 ONNX graph for a BERT or RoBERTa encoder from its safetensors weights, without PyTorch.

The graph takes one unpadded text, so it needs no attention mask, and a text's vector never depends on other texts.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

_RUNTIME = "com.microsoft"


def build(config: dict[str, Any], weights: Path, target: Path, *, first_token: bool) -> None:
    """Writes the ONNX graph of an encoder.

    Args:
        config: The contents of the model's config.json.
        weights: The model's safetensors file.
        target: Where to write the graph. Its weights go in a `.data` file beside it.
        first_token: Whether to output only the first token's state, which saves most of the last layer's work.
    """
    graph = _Graph(config, weights)
    hidden = graph.embeddings()
    layers = range(config["num_hidden_layers"])
    for layer in layers:
        hidden = graph.layer(hidden, f"encoder.layer.{layer}", first_token=first_token and layer == layers[-1])
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "encoder",
            [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])],
            [helper.make_tensor_value_info(hidden, TensorProto.FLOAT, [1, "states", config["hidden_size"]])],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)],
        ir_version=8,
    )
    # Weights in a file of their own are mapped into memory, so the rows of unused words are never read.
    onnx.save(model, target, save_as_external_data=True, location=f"{target.name}.data")


def _quantised(matrix: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Quantises a matrix, and returns its int8 values and the scale of each row."""
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-12) / 127
    return np.rint(matrix / scales).astype(np.int8), scales


class _Graph:
    def __init__(self, config: dict[str, Any], weights: Path) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._config = config
        file: Any = safe_open(weights, framework="np")
        self._read, names = file.get_tensor, file.keys()
        self._names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in names}

    def embeddings(self) -> str:
        words, scales = _quantised(self._weight("embeddings.word_embeddings.weight"))
        whole = self._node("Cast", self._node("Gather", words, "input_ids"), to=TensorProto.FLOAT)
        tokens = self._node("Mul", whole, self._node("Gather", scales, "input_ids"))
        first = 0 if self._config["model_type"] == "bert" else self._config["pad_token_id"] + 1
        positions = self._weight("embeddings.position_embeddings.weight")[first:]
        positions += self._weight("embeddings.token_type_embeddings.weight")[0]
        used = self._node("Slice", positions, np.zeros(1, np.int64), self._node("Shape", "input_ids", start=1))
        return self._add_and_normalise(tokens, used, "embeddings")

    def layer(self, hidden: str, name: str, *, first_token: bool) -> str:
        keys, values = (self._linear(hidden, f"{name}.attention.self.{part}") for part in ("key", "value"))
        if first_token:
            hidden = self._node("Gather", hidden, np.zeros(1, np.int64), axis=1)
        heads = self._linear(hidden, f"{name}.attention.self.query"), keys, values
        attended = self._node(
            "MultiHeadAttention", *heads, domain=_RUNTIME, num_heads=self._config["num_attention_heads"]
        )
        hidden = self._add_and_normalise(
            hidden, self._linear(attended, f"{name}.attention.output.dense"), f"{name}.attention.output"
        )
        inner = self._node("Gelu", self._linear(hidden, f"{name}.intermediate.dense"), domain=_RUNTIME)
        return self._add_and_normalise(hidden, self._linear(inner, f"{name}.output.dense"), f"{name}.output")

    def _linear(self, given: str, name: str) -> str:
        matrix, scales = _quantised(self._weight(f"{name}.weight"))
        bias = self._weight(f"{name}.bias")
        return self._node("DynamicQuantizeMatMul", given, matrix.T, scales[:, 0], "", bias, domain=_RUNTIME)

    def _add_and_normalise(self, left: str, right: str, name: str) -> str:
        scale, shift = (self._weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        total = self._node("Add", left, right)
        return self._node("LayerNormalization", total, scale, shift, epsilon=self._config["layer_norm_eps"])

    def _weight(self, name: str) -> NDArray[np.float32]:
        return np.array(self._read(self._names[name]), np.float32)

    def _node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name
