"""One training step of a transformer or a ResNet in PyTorch: a speed peer and a second oracle.

    torch_step.py --config configs/medium.textproto [--batch N] [--dtype f32|bf16]
                  [--device cpu|cuda] [--compile] [--seconds S] [--threads N]
    torch_step.py --check GOLDEN/model/full [--dtype f64]

A step is forward, losses, backward, clipping and the optimizer, on a batch that is already on
the device. bf16 is autocast over fp32 weights. Prints one JSON object.
"""

import argparse
from typing import Any

import torch
from torch import Tensor

import torch_model
import torch_tower
from common.command import make_parser, run
from common.config import Config, get, selects
from common.model import Named, penalised, policy_map
from common.schedule import learning_rate
from common.tower import is_tower, plane_map
from torch_model import Tensors, head_loss, policy_loss


def to_numpy(tensors: Tensors) -> Named:
    return {k: v.detach().double().cpu().numpy().copy() for k, v in tensors.items()}


class Trainer:
    def __init__(self, config: Config, params: Named, args: argparse.Namespace) -> None:
        self.model, self.training = get(config, "model"), get(config, "training")
        self.device, self.bf16 = args.device, args.dtype == "bf16"
        self.dtype = torch.float64 if args.dtype == "f64" else torch.float32
        self.params = {k: self.tensor(v).requires_grad_() for k, v in params.items()}
        tower = is_tower(self.model)
        self.forward = torch_tower.forward if tower else torch_model.forward
        self.leaves = {**self.params, **torch_tower.statistics_for(self.params)}
        self.moves = torch.tensor(plane_map() if tower else policy_map(), device=self.device)
        self.terms = [
            (kind, t) for kind, terms in get(self.training, "losses").items() for t in terms
        ]
        self.penalised = [
            penalised(self.model, get(t, "selector", {}), list(params)) for _, t in self.terms
        ]
        optimizer = get(self.training, "optimizer")
        self.kind = next(k for k in ("nadamw", "nadam", "sgd") if k in optimizer)
        self.options = get(optimizer, self.kind)
        free = [k for k in params if not selects(get(optimizer, "freeze_selector", {}), k)]
        self.free = [self.params[k] for k in free]
        self.decayed = [
            self.params[k] for k in free if selects(get(self.options, "decay_selector", {}), k)
        ]
        self.mu = [torch.zeros_like(t) for t in self.free]
        self.nu = [torch.zeros_like(t) for t in self.free]
        self.count = 0
        self.mode = "compiled" if args.compile else "eager"
        self.loss = torch.compile(self.mean_loss) if args.compile else self.mean_loss
        self.update = torch.compile(self.apply) if args.compile else self.apply

    def tensor(self, array: Any) -> Tensor:
        return self.laid_out(torch.tensor(array, dtype=self.dtype, device=self.device))

    def laid_out(self, x: Tensor) -> Tensor:
        channels_last = x.dim() == 4 and is_tower(self.model)
        return x.contiguous(memory_format=torch.channels_last) if channels_last else x.contiguous()

    def evaluate(self, planes: Tensor, policy: Tensor, values: Tensor) -> Tensors:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bf16):
            out = self.forward(self.model, self.leaves, planes, self.moves)
        out = {k: v if k.startswith("body/") else v.to(self.dtype) for k, v in out.items()}
        total = planes.new_zeros(len(planes))
        for (kind, term), paths in zip(self.terms, self.penalised, strict=True):
            if kind == "regularization":
                loss = sum((self.params[k].square().sum() for k in paths), torch.zeros_like(total))
            elif kind == "policy":
                loss = policy_loss(term, out, policy, values)
            else:
                loss = head_loss(kind, term, out, values)
            out[f"loss/{kind}/{get(term, 'metric_name') or get(term, 'head_name', 'l2')}"] = loss
            total = total + get(term, "weight") * loss
        return {**out, "loss/total": total}

    def mean_loss(self, *batch: Tensor) -> Tensor:
        return self.evaluate(*batch)["loss/total"].mean()

    def apply(self, grads: list[Tensor], scalars: Tensor) -> None:
        lr, mu_scale, grad_scale, nu_scale = scalars.unbind()
        if (limit := get(self.training, "max_grad_norm")) > 0:
            length = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads)))
            torch._foreach_mul_(grads, (limit / length).clamp(max=1))
        if self.kind == "sgd":
            momentum = get(self.options, "momentum")
            torch._foreach_mul_(self.mu, momentum)
            torch._foreach_add_(self.mu, grads)
            ahead = torch._foreach_add(grads, self.mu, alpha=momentum)
            change = torch._foreach_mul(ahead if get(self.options, "nesterov") else self.mu, lr)
            torch._foreach_sub_(self.free, change)
            return
        b1, b2 = get(self.options, "beta_1"), get(self.options, "beta_2")
        torch._foreach_lerp_(self.mu, grads, 1 - b1)
        torch._foreach_mul_(self.nu, b2)
        torch._foreach_addcmul_(self.nu, grads, grads, 1 - b2)
        # The gradients are spent now: their storage holds the numerator.
        torch._foreach_mul_(grads, grad_scale / mu_scale)
        torch._foreach_add_(grads, self.mu)
        torch._foreach_mul_(grads, lr * mu_scale)
        root = torch._foreach_mul(self.nu, nu_scale)
        torch._foreach_sqrt_(root)
        torch._foreach_add_(root, get(self.options, "epsilon"))
        if self.decayed:
            torch._foreach_mul_(self.decayed, 1 - lr * get(self.options, "weight_decay"))
        torch._foreach_addcdiv_(self.free, grads, root, -1)

    def upload(self, scalars: list[float]) -> Tensor:
        if self.device == "cpu":
            return self.tensor(scalars)
        # A copy from ordinary memory would wait for the backward pass.
        pinned = torch.tensor(scalars, dtype=self.dtype).pin_memory()
        return pinned.to(self.device, non_blocking=True)

    def compile(self, batch: list[Tensor]) -> None:
        self.step(batch)  # The backward pass is compiled when it first runs.

    def start(self, batch: list[Tensor]) -> Tensor:
        loss = self.loss(*batch)
        grads = torch.autograd.grad(loss, self.free, materialize_grads=True)
        lr = learning_rate(self.training.get("lr_schedule", []), self.count)
        self.count += 1
        b1, b2, t = get(self.options, "beta_1"), get(self.options, "beta_2"), self.count
        scalars = [lr, max(b1, 1e-9) / (1 - b1 ** (t + 1)), (1 - b1) / (1 - b1**t), 1 / (1 - b2**t)]
        with torch.no_grad():
            self.update([self.laid_out(g) for g in grads], self.upload(scalars))
        return loss

    def step(self, batch: list[Tensor]) -> float:
        return float(self.start(batch).item())

    def outputs_and_gradients(self, batch: list[Tensor]) -> tuple[Named, Named]:
        out = self.evaluate(*batch)
        grads = torch.autograd.grad(
            out["loss/total"].mean(), list(self.params.values()), materialize_grads=True
        )
        return to_numpy(out), to_numpy(dict(zip(self.params, grads, strict=True)))

    def weights(self) -> Named:
        return to_numpy(self.params)

    def describe(self) -> dict[str, str]:
        device = (
            torch.cuda.get_device_name()
            if self.device == "cuda"
            else f"cpu x{torch.get_num_threads()}"
        )
        return {"peer": f"torch {torch.__version__} {self.mode}", "device": device}


def main() -> int:
    parser = make_parser(__doc__, ["f32", "tf32", "bf16", "f64"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--compile", action="store_true", help="torch.compile the loss and the optimizer"
    )
    parser.add_argument("--threads", type=int, help="CPU threads; default: PyTorch's choice")
    args = parser.parse_args()
    if args.threads:
        torch.set_num_threads(args.threads)
    torch.set_float32_matmul_precision("high" if args.dtype == "tf32" else "highest")
    return run(args, lambda config, params: Trainer(config, params, args))


if __name__ == "__main__":
    raise SystemExit(main())
