from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class LstmStates(TorchFunctionMode):
    """While it traces, PyTorch gives the final states of a batch an axis that they lack in a real run."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is not torch.lstm and func is not torch.ops.aten.lstm.input:
            return result
        output, *states = result
        return output, *(state.squeeze(1) if state.dim() == 4 else state for state in states)
