"""Trains a small model with DistributedDataParallel, and saves its weights.

usage: ddp_job.py DEVICE FOLDER BACKEND...

It knows nothing of symheap.
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

device, folder, *backends = sys.argv[1:]
for backend in backends:
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group(backend, f"file://{folder}/{backend}.store", rank=rank, world_size=size)
    torch.manual_seed(rank)
    layers = [
        nn.Linear(20, 300),
        nn.BatchNorm1d(300),
        nn.Tanh(),
        nn.Linear(300, 300),
        nn.Linear(300, 1),
    ]
    model = nn.Sequential(*layers).to(device)
    parallel = nn.parallel.DistributedDataParallel(
        model, bucket_cap_mb=0.1, find_unused_parameters=True
    )
    optimizer = torch.optim.SGD(parallel.parameters(), lr=0.01, momentum=0.9)
    for _ in range(10):
        batch = torch.randn(16, 20).to(device)
        optimizer.zero_grad()
        nn.functional.mse_loss(parallel(batch), batch[:, :1].sin()).backward()
        optimizer.step()
    torch.save(
        [weights.detach().cpu() for weights in model.parameters()], f"{folder}/{backend}.{rank}"
    )
    del parallel
    dist.destroy_process_group()
