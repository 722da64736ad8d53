"""Inputs and outputs that are given before a run."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graft._arrays import Array
from graft._ort.errors import failure
from graft._ort.values import OrtValue, require_cpu, view_of

if TYPE_CHECKING:
    from graft._ort.session import InferenceSession


class IOBinding:
    """Inputs are read in place. An output is copied to its buffer, which may be an input's too."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = {
            arg.name for arg in session.get_inputs() + session.get_overridable_initializers()
        }
        self._output_names = {arg.name for arg in session.get_outputs()}
        self.inputs: dict[str, object] = {}
        self.targets: dict[str, OrtValue | None] = {}  # With none, each run makes a new one.
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        if name not in self._input_names:
            raise failure("invalid_usage", f"the model has no input '{name}'")
        self.inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: object,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_cpu_input(name, view_of(buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | None) -> None:
        if name not in self._output_names:
            raise failure("invalid_usage", f"the model has no output '{name}'")
        self.targets[name] = ortvalue
        self._results.pop(name, None)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: object = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        if buffer_ptr is None:
            return self.bind_ortvalue_output(name, None)
        if element_type is None or shape is None:
            raise failure("invalid_usage", "a buffer needs an `element_type` and a `shape`")
        return self.bind_ortvalue_output(name, OrtValue(view_of(buffer_ptr, shape, element_type)))

    def deliver(self, results: Sequence[Any]) -> None:
        """Take a run's outputs, in the order in which they were bound."""
        pairs = list(zip(self.targets.items(), results, strict=True))
        for (name, target), result in pairs:
            if target and (target.numpy().shape, target.numpy().dtype) != (
                result.shape,
                result.dtype,
            ):
                raise failure(
                    "invalid_input",
                    f"output '{name}' is {result.dtype}{list(result.shape)}, "
                    f"and its buffer is {target.numpy().dtype}{target.shape()}",
                )
        for (name, target), result in pairs:
            if target:
                target.update_inplace(result)
            self._results[name] = target or OrtValue(result)

    def get_outputs(self) -> list[OrtValue]:
        return [
            self._results.get(name) or target or OrtValue(None)
            for name, target in self.targets.items()
        ]

    def get_outputs_as_ortvaluevector(self) -> list[OrtValue]:
        return self.get_outputs()

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [copy.deepcopy(output.value) for output in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None: ...
    def synchronize_outputs(self) -> None: ...
