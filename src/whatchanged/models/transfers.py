"""Moving values between the host and a device. Reading a value back waits for all the work that is queued."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def upload(values: ArrayLike, device: torch.device) -> Tensor:
    """The values on the device, without waiting for it: a GPU fetches pinned memory in its own time."""
    tensor = torch.from_numpy(np.array(values))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def in_float64(values: Tensor) -> Tensor:
    """On their own device, unless that is Apple's GPU, which has no float64."""
    return (values.cpu() if values.is_mps else values).double()


def download(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
