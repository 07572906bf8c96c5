"""PyTorch's side of the command in this folder: peer.py JOB ARGUMENTS. A job prints CPU seconds."""

import statistics
import sys
import time
from collections.abc import Callable

import torch
import torchvision
from torch import nn


def export(path: str) -> None:
    model, example = torchvision.models.resnet18().eval(), (torch.zeros(2, 3, 224, 224),)
    torch.onnx.export(model, example, path, dynamic_shapes=({0: "batch"},), external_data=False, verbose=False)


def epoch(folder: str, classes: str) -> None:
    """Times one pass of the usual loop over a frozen backbone. Every further epoch repeats it."""
    backbone = torchvision.models.resnet18().eval().to(memory_format=torch.channels_last)
    backbone.fc = nn.Identity()
    head = nn.Linear(512, int(classes))
    optimizer = torch.optim.AdamW(head.parameters())
    pictures = torchvision.datasets.ImageFolder(folder, torchvision.transforms.ToTensor())
    start = time.process_time()
    for inputs, labels in torch.utils.data.DataLoader(pictures, batch_size=32, shuffle=True):
        with torch.no_grad():
            features = backbone(inputs.to(memory_format=torch.channels_last))
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(features), labels).backward()
        optimizer.step()
    print(time.process_time() - start)


def table(*arguments: str) -> None:
    rows, ids, width, hidden, *sizes = map(int, arguments)
    rounds, steps = 11, 100
    for size in sizes:
        embedding = nn.Embedding(size, width, sparse=True)
        layers = nn.Sequential(
            nn.Flatten(), nn.Linear(ids * width, hidden, False), nn.ReLU(), nn.Linear(hidden, 2, False)
        )
        optimizers = [torch.optim.SparseAdam(embedding.parameters()), torch.optim.Adam(layers.parameters(), fused=True)]
        times = []
        for _ in range(rounds):
            start = time.process_time()
            for _ in range(steps):
                scores = layers(embedding(torch.randint(size, (rows, ids))))
                nn.functional.cross_entropy(scores, torch.randint(2, (rows,))).backward()
                for optimizer in optimizers:
                    optimizer.step()
                    optimizer.zero_grad()
            times.append((time.process_time() - start) / steps)
        print(statistics.median(times))


if __name__ == "__main__":
    torch.set_num_threads(1)
    jobs: dict[str, Callable[..., None]] = {"export": export, "epoch": epoch, "table": table}
    jobs[sys.argv[1]](*sys.argv[2:])
