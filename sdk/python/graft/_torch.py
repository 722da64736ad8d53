"""The backend of torch.compile, for inference. It needs torch, onnx and onnxscript."""

import collections
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from graft._arrays import Array, numpy_dtype
from graft._context import PassContext
from graft._errors import make_error
from graft._source import compile

_MODELS_KEPT = 4
_logger = logging.getLogger("graft")


def _as_array(tensor: torch.Tensor) -> Array:
    is_bf16 = tensor.dtype == torch.bfloat16
    array: Array = (tensor.view(torch.int16) if is_bf16 else tensor).numpy(force=True)
    return array.view(numpy_dtype("bf16")) if is_bf16 else array


def _as_tensor(array: Array) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


class _Inputs:
    """Sorts a graph's inputs into weights, which are compiled in, tensors, and numbers."""

    def __init__(self, graph: torch.fx.GraphModule, examples: Sequence[Any]) -> None:
        traced = [node.meta["example_value"] for node in graph.graph.find_nodes(op="placeholder")]
        tensors = [i for i, one in enumerate(examples) if isinstance(one, torch.Tensor)]
        self.weights = [
            i
            for i in tensors
            if isinstance(examples[i], torch.nn.Parameter)
            or hasattr(examples[i], "_dynamo_static_input_type")  # A module's buffer.
        ]
        self.tensors = sorted(set(tensors) - set(self.weights))
        self.open_axes = [
            [axis for axis, size in enumerate(traced[i].shape) if isinstance(size, torch.SymInt)]
            for i in self.tensors
        ]
        axes = {
            str(traced[i].shape[axis]): (number, axis)
            for number, i in enumerate(self.tensors)
            for axis in self.open_axes[number]
        }
        others = sorted(set(range(len(examples))) - set(tensors))
        self.sizes = {i: axes[str(traced[i])] for i in others if str(traced[i]) in axes}
        self.numbers = [i for i in others if i not in self.sizes]


class _Frozen(torch.nn.Module):  # type: ignore[misc]
    """The graph as a function of its tensors alone."""

    def __init__(self, graph: torch.fx.GraphModule, inputs: _Inputs, values: Sequence[Any]) -> None:
        super().__init__()
        self.training = False
        self.body, self.inputs, self.count = graph, inputs, len(values)
        self.numbers = {i: values[i] for i in inputs.numbers}
        for i in inputs.weights:
            self.register_buffer(f"weight_{i}", values[i].detach())

    def forward(self, tensors: Sequence[torch.Tensor]) -> object:
        values = self.numbers | dict(zip(self.inputs.tensors, tensors, strict=True))
        values |= {i: getattr(self, f"weight_{i}") for i in self.inputs.weights}
        values |= {i: tensors[n].size(axis) for i, (n, axis) in self.inputs.sizes.items()}
        return self.body(*(values[i] for i in range(self.count)))


class _Compiled:
    """For one set of weights, as they were."""

    def __init__(self, graph: torch.fx.GraphModule, inputs: _Inputs, values: Sequence[Any]) -> None:
        if any(not values[i].is_cpu for i in inputs.tensors + inputs.weights):
            raise make_error("unsupported", "its tensors are not on the CPU")
        if torch.is_autocast_enabled("cpu"):
            raise make_error("unsupported", "autocast is on")
        self._inputs = inputs
        self._weights = [values[i] for i in inputs.weights]
        arrays = (_as_array(one) for one in self._weights)
        self._samples = [one[self._sparse_grid(one)] for one in arrays]
        self._state = self._state_of_weights()

        open_axes = [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in inputs.open_axes]
        tensors = [values[i].detach().clone() for i in inputs.tensors]
        frozen = _Frozen(graph, inputs, values)
        program = torch.export.export(frozen, (tensors,), dynamic_shapes=(open_axes,), strict=False)
        signature = program.run_decompositions({}).graph_signature
        if any(spec.kind.name != "USER_OUTPUT" for spec in signature.output_specs):
            raise make_error("unsupported", "it changes its inputs or a module's buffers")
        self._names = [f"input_{i}" for i in inputs.tensors]
        exported = torch.onnx.export(program, input_names=self._names, dynamo=True, verbose=False)
        threads = PassContext.current()["config"].get("threads", torch.get_num_threads())
        self._model = compile(exported.model_proto, threads=threads)
        results = graph.graph.find_nodes(op="output")[0].args[0]
        self._is_tensor = [isinstance(one.meta["example_value"], torch.Tensor) for one in results]

    @staticmethod
    def _sparse_grid(array: Array) -> tuple[Any, ...]:
        return (*(slice(None, None, -(-max(size, 1) // 2)) for size in array.shape), ...)

    def _state_of_weights(self) -> list[object]:
        # A write through `.data` leaves the version as it is, so some elements count too.
        marks: list[object] = [(_version(one), one.data_ptr()) for one in self._weights]
        return marks + [sample.tobytes() for sample in self._samples]

    def is_current(self) -> bool:
        return self._state_of_weights() == self._state

    def run(self, values: Sequence[Any]) -> list[Any]:
        arrays = (_as_array(values[i]) for i in self._inputs.tensors)
        outputs = self._model.run(dict(zip(self._names, arrays, strict=True)))
        pairs = zip(outputs, self._is_tensor, strict=True)
        return [_as_tensor(array) if is_tensor else array.item() for array, is_tensor in pairs]


class _Graph:
    def __init__(
        self, graph: torch.fx.GraphModule, examples: Sequence[Any], fallback: bool
    ) -> None:
        self._graph = graph
        self._inputs = _Inputs(graph, examples)
        self._fallback = fallback
        self._is_refused = False
        self._lock = threading.Lock()
        # PyTorch gives modules that are alike one graph, so each call says whose weights it has.
        self._models: collections.OrderedDict[object, _Compiled] = collections.OrderedDict()

    def __call__(self, *values: Any) -> object:  # noqa: ANN401
        model = None if self._is_refused else self._model_for(values)
        return model.run(values) if model else self._graph(*values)

    def _model_for(self, values: Sequence[Any]) -> _Compiled | None:
        inputs = self._inputs
        key = (*(id(values[i]) for i in inputs.weights), *(values[i] for i in inputs.numbers))
        with self._lock:
            model = self._models.pop(key, None)
            try:
                if torch.is_grad_enabled() and any(
                    values[i].requires_grad for i in inputs.weights + inputs.tensors
                ):
                    raise make_error("unsupported", "it needs gradients; use torch.no_grad()")
                if model is None or not model.is_current():
                    model = _Compiled(self._graph, inputs, values)
            except Exception as error:  # The exporter raises many kinds.
                if not self._fallback:
                    raise
                self._is_refused = True
                cause = str(error).partition("\n")[0]
                _logger.warning("a graph runs in PyTorch and not in Graft: %s", cause)
                return None
            self._models[key] = model
            if len(self._models) > _MODELS_KEPT:
                self._models.popitem(last=False)
            return model


def backend(
    graph: torch.fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
) -> Callable[..., object]:
    """With the option `fallback` false, a graph that Graft cannot run raises."""
    for name in (options or {}).keys() - {"fallback"}:
        raise make_error("invalid_usage", f"there is no option '{name}'; use a graft.PassContext")
    return _Graph(graph, examples, bool((options or {}).get("fallback", True)))
