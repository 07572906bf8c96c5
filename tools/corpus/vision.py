"""Tiny image models, written the way people write the full-size ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def lenet() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 4, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 6, 3),
        nn.Tanh(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(24, 16),
        nn.ReLU(),
        nn.Linear(16, 10),
        nn.LogSoftmax(1),
    )


def conv_bn(cin: int, cout: int, k: int, stride: int = 1, groups: int = 1, bias: bool = False) -> nn.Module:
    return nn.Sequential(nn.Conv2d(cin, cout, k, stride, k // 2, groups=groups, bias=bias), nn.BatchNorm2d(cout))


def pooled_head(cin: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(cin, classes))


class BasicBlock(nn.Module):
    def __init__(self, cin: int, cout: int, stride: int, skip_bias: bool = False) -> None:
        super().__init__()
        self.body = nn.Sequential(conv_bn(cin, cout, 3, stride), nn.ReLU(), conv_bn(cout, cout, 3))
        self.skip = conv_bn(cin, cout, 1, stride, bias=skip_bias) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.skip(x))


def resnet(skip_bias: bool) -> nn.Module:
    """The last BatchNorm follows no convolution, so it survives the export."""
    return nn.Sequential(
        conv_bn(3, 4, 3),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        BasicBlock(4, 4, 1),
        BasicBlock(4, 8, 2, skip_bias),
        nn.BatchNorm2d(8),
        pooled_head(8, 5),
    )


class MobileNetV3(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(conv_bn(3, 6, 3, 2), nn.Hardswish())
        self.expand = nn.Sequential(conv_bn(6, 12, 1), nn.ReLU6(), conv_bn(12, 12, 5, groups=12), nn.Hardswish())
        self.se = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(12, 4, 1), nn.ReLU(), nn.Conv2d(4, 12, 1), nn.Hardsigmoid()
        )
        self.project, self.head = conv_bn(12, 6, 1), pooled_head(6, 5)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        h = self.expand(x)
        return self.head(x + self.project(h * self.se(h)))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def block(cin: int, cout: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(cin, cout, 3, padding=1), nn.GroupNorm(2, cout), nn.SiLU())

        self.down1, self.down2, self.middle = block(2, 4), block(4, 6), block(6, 8)
        self.up, self.up2, self.up1 = nn.ConvTranspose2d(8, 6, 2, 2), block(12, 4), block(8, 4)
        self.side, self.head = nn.Conv2d(8, 3, 1), nn.Conv2d(4, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        a = self.down1(x)
        b = self.down2(F.max_pool2d(a, 2))
        c = self.middle(F.max_pool2d(b, 2))
        h = self.up2(torch.cat([self.up(c), b], 1))
        h = self.up1(torch.cat([F.interpolate(h, scale_factor=2, mode="bilinear"), a], 1))
        return self.head(h) + F.interpolate(self.side(c), scale_factor=4)


class ViT(nn.Module):
    def __init__(self, d: int = 12) -> None:
        super().__init__()
        self.patch, self.cls, self.pos = (
            nn.Conv2d(3, d, 4, 4),
            nn.Parameter(torch.zeros(1, 1, d)),
            nn.Parameter(torch.zeros(1, 5, d)),
        )
        self.layer = nn.TransformerEncoderLayer(d, 3, 24, activation="gelu", batch_first=True, norm_first=True)
        self.head = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, 5))

    def forward(self, x: Tensor) -> Tensor:
        x = torch.cat([self.cls.expand(x.shape[0], -1, -1), self.patch(x).flatten(2).transpose(1, 2)], 1)
        return self.head(self.layer(x + self.pos)[:, 0])


def autoencoder() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 4, 3, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Flatten(),
        nn.Linear(64, 5),
        nn.Softplus(),
        nn.Linear(5, 24),
        nn.Unflatten(1, (6, 2, 2)),
        nn.ConvTranspose2d(6, 4, 3, 2, 1, output_padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(4, 1, 4, 2, 1),
        nn.Sigmoid(),
    )


def batchnorm_dropout(p: float, track: bool = True) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4, track_running_stats=track),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(p),
        nn.Linear(36, 10, bias=False),
        nn.BatchNorm1d(10, track_running_stats=track),
        nn.Tanh(),
        nn.Linear(10, 3),
    )
