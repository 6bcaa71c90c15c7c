"""UOWReg's regulariser, forward and backward, for 2 to 128 groups: ours against a PyTorch loop over the groups.

    python benchmarks/regularizer.py [--rounds=21]

A batch is 256 projections of 64 values, under the spherical MMD. The loop is as cheap as a loop can be: the kernel is
computed once, and each group only sums its block. `ratio` is against it at 64 groups, and `spread` is our slowest time
over our fastest. PyTorch with a mask in place of the loop, which is our own algorithm, is timed too.
"""

import argparse
import functools
import itertools
from collections.abc import Callable

import jax
import numpy as np
import timing
from scipy import special

from fairjax.losses import SphereMMD, uow_regularizer
from fairjax.losses.heat_kernel import heat_weights

torch = timing.require_torch()
BATCH, DIM, T, ALPHA = 256, 64, 4 / 64, 0.5
GROUPS = (2, 4, 8, 16, 32, 64, 128)


def kernel_polynomial() -> list[float]:
    """Returns the centred heat kernel in powers of the cosine, the highest first: the fewest operations for PyTorch."""
    weights = heat_weights(DIM, T, exact=False, tolerance=1e-8)[1:]
    terms = [special.gegenbauer(degree, DIM / 2 - 1) for degree in range(1, len(weights) + 1)]
    scaled = (term.coeffs / term(1) * weight for term, weight in zip(terms, weights / weights.sum(), strict=True))
    return functools.reduce(np.polyadd, scaled).tolist()


def kernel_of(z: torch.Tensor, polynomial: torch.Tensor) -> torch.Tensor:
    unit = torch.nn.functional.normalize(z)
    cosines = unit @ unit.T
    return functools.reduce(lambda total, coefficient: torch.addcmul(coefficient, total, cosines), polynomial)


def looped(z: torch.Tensor, groups: torch.Tensor, polynomial: torch.Tensor) -> torch.Tensor:
    ordered, order = groups.sort()
    sizes = ordered.unique_consecutive(return_counts=True)[1].tolist()
    kernel, conditional, start = kernel_of(z[order], polynomial), 0.0, 0
    for size, rows in zip(sizes, kernel.split(sizes), strict=True):
        if size > 1:
            conditional = conditional + rows[:, start : start + size].sum() / size
        start += size
    return ALPHA * len(z) * kernel.mean() + (1 - ALPHA) * conditional


def masked(z: torch.Tensor, groups: torch.Tensor, polynomial: torch.Tensor) -> torch.Tensor:
    kernel, together = kernel_of(z, polynomial), groups[:, None] == groups
    sizes = together.sum(1)
    return ALPHA * len(z) * kernel.mean() + (1 - ALPHA) * ((kernel * together).sum(1) * (sizes > 1) / sizes).sum()


def with_gradient(loss: Callable[..., torch.Tensor], z: torch.Tensor, *rest: torch.Tensor) -> tuple[torch.Tensor, ...]:
    value = loss(z, *rest)
    return value.detach(), *torch.autograd.grad(value, z)


def choose_threads(work: Callable[[], object]) -> None:
    """Leaves PyTorch with one thread or with all, whichever does `work` faster. Its tensors are small."""
    seconds = {}
    for threads in (1, torch.get_num_threads()):
        torch.set_num_threads(threads)
        seconds |= timing.medians(timing.interleaved({threads: work}, rounds=9))
    torch.set_num_threads(min(seconds, key=seconds.__getitem__))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds, random = parser.parse_args().rounds, np.random.default_rng(0)
    tensor = functools.partial(torch.tensor, device=timing.torch_device())
    z, polynomial = random.normal(0.3, 1, (BATCH, DIM)).astype(np.float32), tensor(kernel_polynomial())
    ours = jax.jit(jax.value_and_grad(functools.partial(uow_regularizer, discrepancy=SphereMMD(DIM, T), alpha=ALPHA)))

    works: dict[str, dict[int, Callable[[], tuple]]] = {"fairjax": {}, "loop": {}, "mask": {}}
    for count in GROUPS:
        groups = random.permutation(BATCH).astype(np.int32) % count
        works["fairjax"][count] = functools.partial(ours, *jax.device_put((z, groups)))
        inputs = tensor(z, requires_grad=True), tensor(groups), polynomial
        for name, loss in (("loop", looped), ("mask", masked)):
            works[name][count] = functools.partial(with_gradient, loss, *inputs)
    choose_threads(works["loop"][64])
    for name, count in itertools.product(("loop", "mask"), GROUPS):
        for theirs, expected in zip(works[name][count](), works["fairjax"][count](), strict=True):
            np.testing.assert_allclose(theirs.cpu(), expected, rtol=0, atol=1e-4 * float(np.abs(expected).max()))

    # Alone, because PyTorch's threads spin for a while after its turn and would slow whichever count comes next.
    alone = timing.medians(timing.interleaved(works["fairjax"], rounds=4 * rounds, calls=10)).values()
    flat = {(name, count): work for name, side in works.items() for count, work in side.items()}
    times = timing.medians(timing.interleaved(flat, rounds=rounds, calls=20 if timing.on_gpu() else 8))
    milliseconds = {name: {count: 1e3 * times[name, count] for count in GROUPS} for name in works}
    print(f"{'groups':10}" + "".join(f"{count:8}" for count in GROUPS))
    for name, side in milliseconds.items():
        print(f"{name:10}" + "".join(f"{value:8.3f}" for value in side.values()), "ms")
    own = milliseconds["fairjax"]
    timing.report(
        milliseconds["loop"][64] / own[64],
        spread=max(alone) / min(alone),
        ratio_to_mask=milliseconds["mask"][64] / own[64],
        milliseconds=milliseconds,
    )


if __name__ == "__main__":
    main()
