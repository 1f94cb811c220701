from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def with_real_states(result: Any) -> Any:
    """While it traces, PyTorch gives an LSTM's final states an axis that they lack in a real run."""
    output, *states = result
    return output, *(state.squeeze(1) if state.dim() == 4 else state for state in states)


class LstmStates(TorchFunctionMode):
    """Lets a model's own code see the states' real shape."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is not torch.lstm and func is not torch.ops.aten.lstm.input:
            return result
        return with_real_states(result)
