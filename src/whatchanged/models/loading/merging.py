"""Whether an adapter belongs on some weights. Trainers save it beside merged or residual ones, and do not say so."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

Sample = dict[str, tuple[torch.Size, Tensor]]  # by a weight's name: its shape, and some of its values

_SAMPLED = 4_099  # values of each weight, so that only one model need be in memory at a time
_TYPES = (torch.bfloat16, torch.float16, torch.float32)
_MERGING_ERROR = 0.05  # of the adapter's change. A trainer may multiply its factors in half precision.


def sample_of(model: nn.Module, missing: Collection[str] = ()) -> Sample:
    """The same places in every weight of one shape. `missing` weights are random, and are left out."""
    sample = {}
    for name, weight in model.named_parameters(remove_duplicate=False):
        places = torch.randint(max(1, weight.numel()), (_SAMPLED,), generator=torch.Generator().manual_seed(0))
        if weight.numel() and name not in missing:
            sample[name] = weight.shape, weight.detach().flatten()[places].float()
    return sample


def has_adapter_in_it(own: Sample, base: Sample, merged: Sample) -> bool | None:
    """True if the weights that the adapter changes are the `merged` ones, and False if they are the `base`'s.

    None if they are neither. Either may have been rounded for saving.
    """
    alike = [
        name for name in own if name in base and name in merged and own[name][0] == base[name][0] == merged[name][0]
    ]
    if not alike:
        return None
    changed = [name for name in alike if not torch.equal(base[name][1], merged[name][1])]
    if not changed:
        return False
    saved, before, after = (torch.cat([sample[name][1] for name in changed]) for sample in (own, base, merged))
    error, allowed = (saved - after).norm(), _MERGING_ERROR * (after - before).norm()
    if error <= allowed:
        return True
    if any(torch.equal(saved.to(kind), before.to(kind)) and _fits(kind, saved, before) for kind in _TYPES):
        return False
    kind = next(kind for kind in _TYPES if _fits(kind, saved))
    return True if error <= allowed + 2 * (after.to(kind).float() - after).norm() else None


def gives_back_what_it_took(whole: Sample, rest: Sample, merged: Sample) -> bool:
    """For an adapter that begins as a part of the `whole` weights, and leaves the `rest` of them frozen.

    Training leaves it near that part. On weights that already lack the part, loading takes out another one.
    """
    names = [name for name in whole if name in rest and not torch.equal(whole[name][1], rest[name][1])]
    before, frozen, after = (torch.cat([sample[name][1] for name in names]) for sample in (whole, rest, merged))
    taken = before - frozen
    return bool(0.5 < (after - frozen) @ taken / (taken @ taken) < 1.5)


def _fits(kind: torch.dtype, *choices: Tensor) -> bool:
    """Whether any of these has only values of that type."""
    return any(torch.equal(values, values.to(kind).float()) for values in choices)
