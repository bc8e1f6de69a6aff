"""A training step of a small MLP in PyTorch: the peer of bench/mlp.cc. Prints one JSON object."""

import argparse
import itertools
import json

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from common.timing import time_steps

INPUTS, HIDDEN, OUTPUTS = 16, 64, 4
SAMPLES = 4096


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=10, help="time at least this long")
    parser.add_argument("--compile", action="store_true", help="torch.compile the loss")
    parser.add_argument("--threads", type=int, help="CPU threads; default: PyTorch's choice")
    args = parser.parse_args()
    # The momentum of a dead unit decays into denormals, which are slow.
    torch.set_flush_denormal(True)
    if args.threads:
        torch.set_num_threads(args.threads)
    torch.manual_seed(0)

    net = nn.Sequential(
        nn.Linear(INPUTS, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, OUTPUTS),
    )
    optimizer = torch.optim.SGD(net.parameters(), lr=1e-3, momentum=0.9, fused=True)
    batches = itertools.cycle(
        [
            (torch.randn(args.batch, INPUTS), torch.randn(args.batch, OUTPUTS))
            for _ in range(max(SAMPLES // args.batch, 1))
        ]
    )

    def eager_loss(x: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(net(x), target)

    loss_of = torch.compile(eager_loss) if args.compile else eager_loss

    def step() -> float:
        optimizer.zero_grad()
        loss = loss_of(*next(batches))
        loss.backward()
        optimizer.step()
        return float(loss.item())

    peer = f"torch {torch.__version__} {'compiled' if args.compile else 'eager'}"
    print(
        json.dumps(
            {"peer": peer, "batch": args.batch, **time_steps(step, args.batch, args.seconds)}
        )
    )


if __name__ == "__main__":
    main()
