"""The suite's models. None has dropout, so PyTorch and onnxtrain train the same function."""

import itertools
import math

import torch
from torch import Tensor, nn

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def dense(*widths: int) -> nn.Module:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def cnn(side: int, *, normalised: bool = False) -> nn.Module:
    layers: list[nn.Module] = [nn.Unflatten(1, (1, side))]
    for before, after in [(1, 16), (16, 32)]:
        norm = nn.GroupNorm(4, after) if normalised else nn.Identity()
        layers += [nn.Conv2d(before, after, 3, padding=1), norm, nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * (side // 4) ** 2, 10))


class Recurrent(nn.Module):
    def __init__(self, cell: nn.RNNBase, outputs: int) -> None:
        super().__init__()
        self.cell, self.head = cell, nn.Linear(cell.hidden_size, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.cell(x.transpose(0, 1))[0][-1])


class Block(nn.Module):
    """A pre-norm transformer block with two heads."""

    def __init__(self, width: int, mask: Tensor) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.mask, self.width = mask, width

    def forward(self, x: Tensor) -> Tensor:
        length, half = len(self.mask), self.width // 2
        query, key, value = self.mix(x).reshape(-1, length, 3, 2, half).permute(2, 0, 3, 1, 4)
        attention = (query @ key.transpose(2, 3) / math.sqrt(half) + self.mask).softmax(-1)
        x = x + self.out((attention @ value).transpose(1, 2).reshape(-1, length, self.width))
        return x + self.feed(x)


class Transformer(nn.Module):
    """Two blocks of width 32. A causal one answers at every place, and another once."""

    def __init__(self, embed: nn.Module, length: int, outputs: int, *, causal: bool) -> None:
        super().__init__()
        mask = torch.full((length, length), -1e4 * causal).triu(1)
        self.embed, self.places, self.causal = embed, nn.Parameter(0.02 * torch.randn(length, 32)), causal
        self.blocks = nn.Sequential(Block(32, mask), Block(32, mask), nn.LayerNorm(32))
        self.head = nn.Linear(32, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.blocks(self.embed(x) + self.places)
        return self.head(x).transpose(1, 2) if self.causal else self.head(x.mean(1))


class LoRA(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int = 8) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.up(self.down(x))


class MiniLM(nn.Module):
    """Averages the last layer over a passage, which has no padding."""

    def __init__(self, *, lora: bool = False) -> None:
        from transformers import AutoModel

        super().__init__()
        self.body = AutoModel.from_pretrained(MINILM, attn_implementation="eager", add_pooling_layer=False)
        if lora:
            self.body.requires_grad_(False)
            for layer in self.body.encoder.layer:
                attention = layer.attention.self
                attention.query, attention.value = LoRA(attention.query), LoRA(attention.value)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.body.encoder(self.body.embeddings(tokens))[0].mean(1)


class ResNet18(nn.Module):
    """Takes the digits' 8 by 8 pixels, and enlarges them to 64 by 64."""

    def __init__(self) -> None:
        import timm

        super().__init__()
        self.body = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)

    def forward(self, pixels: Tensor) -> Tensor:
        grey = nn.functional.interpolate(pixels.reshape(-1, 1, 8, 8), scale_factor=8.0, mode="bilinear")
        return self.body((torch.cat([grey] * 3, 1) - 0.45) / 0.225)
