"""Choose among the forms of the map network by timing them, because which is faster depends on the GPU."""

import logging
import time
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

Form = Callable[[Tensor], Tensor]
ROUNDS = 4  # the first also makes plans and picks kernels, so it is never the quickest


def fastest(forms: Mapping[str, Form], features: Tensor, network: nn.Module) -> str:
    """Return the name of the form with the quickest forward and backward pass. No weight's gradient is changed."""
    seconds = {}
    for name, form in forms.items():
        seconds[name] = min(_pass_seconds(form, features, network) for _ in range(ROUNDS))
    chosen = min(seconds, key=seconds.__getitem__)
    times = ", ".join(f"{name} {1000 * each:.1f} ms" for name, each in seconds.items())
    log.info("Using map_form=%s (%s)", chosen, times)
    return chosen


def _pass_seconds(form: Form, features: Tensor, network: nn.Module) -> float:
    features = features.detach().requires_grad_()
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    features.sum().item()  # reading a number waits for all that is queued on the device
    started = time.perf_counter()
    with torch.enable_grad():
        gradients = torch.autograd.grad(form(features).sum(), [features, *weights])
    gradients[0].sum().item()
    return time.perf_counter() - started
