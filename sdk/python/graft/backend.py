"""Graft as an `onnx.backend`. This module needs the package onnx."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from graft._errors import make_error
from graft._ort import InferenceSession


class GraftRep(BackendRep):
    def __init__(self, session: InferenceSession, output_names: Sequence[str]) -> None:
        self._session = session
        self._input_names = [arg.name for arg in session.get_inputs()]
        self._outputs = namedtupledict("Outputs", output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:  # noqa: ANN401
        """Take a mapping by name, a list in order, or a lone array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
            if len(values) != len(self._input_names):
                raise make_error(
                    "invalid_usage",
                    f"{len(values)} inputs are given, and the model has {self._input_names}",
                )
            inputs = dict(zip(self._input_names, values, strict=True))
        return self._outputs(*self._session.run(None, inputs))


class GraftBackend(Backend):
    """The device is "CPU". The keyword argument `target` chooses other hardware."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> GraftRep:  # noqa: ANN401
        if not cls.supports_device(device):
            raise make_error("unsupported", f"the device is 'CPU', not '{device}'")
        session = InferenceSession(model, target=kwargs.get("target"))
        return GraftRep(session, [output.name for output in model.graph.output])

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,  # noqa: ANN401
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,  # noqa: ANN401
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        declared = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, results))
        # The default is the operator's own newest version, as onnx's newest opset may be unknown.
        version = kwargs.get("opset_version")
        if version is None and onnx.defs.has(node.op_type, node.domain):
            version = onnx.defs.get_schema(node.op_type, domain=node.domain).since_version
        model.opset_import[0].CopyFrom(onnx.helper.make_opsetid(node.domain, version or 1))
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = GraftBackend.is_compatible
prepare = GraftBackend.prepare
run_model = GraftBackend.run_model
run_node = GraftBackend.run_node
supports_device = GraftBackend.supports_device
