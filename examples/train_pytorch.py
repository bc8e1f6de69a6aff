"""Usage: python train_pytorch.py CONFIG GAMES. Trains a small policy net from tabiya's loader."""

import itertools
import sys

import torch
from torch import nn

from tabiya.dataloader import DataLoader

net = nn.Sequential(
    nn.Conv2d(112, 16, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(1024, 1858)
)
optimizer = torch.optim.AdamW(net.parameters(), lr=1e-3)
with DataLoader.from_file(sys.argv[1], data=sys.argv[2]) as loader:
    for step, batch in enumerate(itertools.islice(loader, 501)):
        inputs, target, _values = map(torch.from_numpy, batch)
        logits = net(inputs).masked_fill(target < 0, -1e9)
        loss = nn.functional.cross_entropy(logits, target.clamp(min=0))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(step, loss.item())
