"""Tiny models of text and time series, written the way people write the full-size ones."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class TCN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.head = nn.Conv1d(3, 6, 1), nn.Linear(6, 2)
        self.chomped = nn.Conv1d(6, 6, 3, padding=4, dilation=2)
        self.padded = nn.Conv1d(6, 6, 3, dilation=4)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        x = x + F.leaky_relu(self.chomped(x)[:, :, :-4], 0.1)
        x = x + F.elu(self.padded(F.pad(x, (8, 0))))
        return self.head(x[:, :, -1])


class CBOW(nn.Module):
    def __init__(self, masked: bool = True) -> None:
        super().__init__()
        self.masked, self.embed, self.head = masked, nn.Embedding(20, 8, padding_idx=0), nn.Linear(8, 20)

    def forward(self, ids: Tensor) -> Tensor:
        if not self.masked:
            return self.head(self.embed(ids).sum(1))
        keep = (ids != 0).unsqueeze(-1).float()
        return self.head((self.embed(ids) * keep).sum(1) / keep.sum(1).clamp(min=1))


class LSTMTagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.lstm, self.head = nn.Embedding(20, 6), nn.LSTM(6, 8, 2, batch_first=True), nn.Linear(8, 5)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(ids))[0])


class BiGRU(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(4, 6, batch_first=True, bidirectional=True), nn.Linear(24, 1)

    def forward(self, x: Tensor) -> Tensor:
        steps, last = self.gru(x)
        return self.head(torch.cat([steps.max(1).values, last[0], last[1]], 1)).squeeze(-1)


class Encoder(nn.Module):
    positions: Tensor

    def __init__(self, d: int = 12) -> None:
        super().__init__()
        angle = torch.arange(16)[:, None] * 10000 ** (-torch.arange(0, d, 2) / d)
        self.register_buffer("positions", torch.stack([angle.sin(), angle.cos()], -1).flatten(1))
        self.embed, self.head = nn.Embedding(20, d), nn.Linear(d, 3)
        layer = nn.TransformerEncoderLayer(d, 2, 20, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.embed(ids) * math.sqrt(self.embed.embedding_dim) + self.positions[: ids.shape[1]]
        keep = mask.unsqueeze(-1).float()
        return self.head((self.encoder(x, src_key_padding_mask=mask == 0) * keep).sum(1) / keep.sum(1))


class GPTBlock(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(d), nn.Linear(d, 3 * d), nn.Linear(d, d)
        self.mlp = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, 2 * d), nn.GELU("tanh"), nn.Linear(2 * d, d))

    def forward(self, x: Tensor) -> Tensor:
        n, t, d = x.shape
        q, k, v = (p.view(n, t, 2, d // 2).transpose(1, 2) for p in self.qkv(self.norm(x)).split(d, 2))
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).reshape(n, t, d))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, d: int = 12, layers: int = 2) -> None:
        super().__init__()
        self.wte, self.wpe, self.head = nn.Embedding(23, d), nn.Embedding(16, d), nn.Linear(d, 23, bias=False)
        self.blocks = nn.Sequential(*(GPTBlock(d) for _ in range(layers)), nn.LayerNorm(d))
        self.wte.weight = self.head.weight

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.blocks(self.wte(ids) + self.wpe(torch.arange(ids.shape[1]))))


class RMSNorm(nn.Module):
    def __init__(self, d: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(d))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


class Llama(nn.Module):
    """One layer: four query heads share two key/value heads."""

    inv_freq: Tensor
    causal: Tensor

    def __init__(self, d: int = 16) -> None:
        super().__init__()
        self.embed, self.norms = nn.Embedding(23, d), nn.ModuleList(RMSNorm(d) for _ in range(3))
        sizes = [(d, d), (d, 8), (d, 8), (d, d), (d, 24), (d, 24), (24, d), (d, 23)]
        self.q, self.k, self.v, self.o, self.gate, self.up, self.down, self.head = (
            nn.Linear(*s, bias=False) for s in sizes
        )
        self.register_buffer("inv_freq", 100 ** -torch.tensor([0.0, 0.5]))
        self.register_buffer("causal", torch.full((16, 16), -math.inf).triu(1))

    def forward(self, ids: Tensor) -> Tensor:
        n, t = ids.shape
        angle = torch.outer(torch.arange(t).float(), self.inv_freq).repeat(1, 2)
        x = self.embed(ids)
        h = self.norms[0](x)
        q, k, v = (f(h).view(n, t, -1, 4).transpose(1, 2) for f in (self.q, self.k, self.v))
        q, k = (p * angle.cos() + torch.cat([-p[..., 2:], p[..., :2]], -1) * angle.sin() for p in (q, k))
        k, v = (p[:, :, None].expand(n, 2, 2, t, 4).reshape(n, 4, t, 4) for p in (k, v))
        x = x + self.o(
            ((q @ k.transpose(2, 3) / 2 + self.causal[:t, :t]).softmax(-1) @ v).transpose(1, 2).reshape(n, t, -1)
        )
        h = self.norms[1](x)
        return self.head(self.norms[2](x + self.down(F.silu(self.gate(h)) * self.up(h))))
