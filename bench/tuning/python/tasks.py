"""The suite's tasks. Those marked test were set aside before any tuning, and no default may be chosen on them."""

from collections.abc import Callable
from dataclasses import dataclass

import networks as nets
import numpy as np
import sources
import torch
from sources import Array, Table
from torch import nn

Split = tuple[Table, Table]  # for training, and for validation


@dataclass(frozen=True)
class Epochs:
    data: Callable[[], Split]
    model: Callable[[], nn.Module]
    epochs: int
    batch: int = 32
    rate: float = 0.01  # where the search for AdamW's best rate starts
    test: bool = False


@dataclass(frozen=True)
class Stream:
    data: Callable[[], Table]
    hidden: tuple[int, ...] = (32,)
    scaled: bool = True
    rate: float = 0.01
    test: bool = False


def split(table: Table, *, scale: bool = False, shape: tuple[int, ...] | None = None) -> Split:
    """Holds a random quarter out. A regression's targets are always standardised, and the inputs if scale is set."""
    x, y = table
    held, kept = np.split(np.random.default_rng(0).permutation(len(x)), [len(x) // 4])

    def standardised(values: Array) -> Array:
        deviation = values[kept].std(0)
        return (values - values[kept].mean(0)) / np.where(deviation > 0, deviation, 1)

    if scale:
        x = standardised(x)
    if y.dtype.kind == "f" and y.ndim == 1:
        y = standardised(y)[:, None]
    if shape:
        x = x.reshape(-1, *shape)
    return (x[kept], y[kept]), (x[held], y[held])


def genres() -> Split:
    """The passages for validation come from other documents."""
    return sources.genres(nets.MINILM, 20, range(20), 8), sources.genres(nets.MINILM, 20, range(20, 29), 16)


def features(body: nn.Module, data: Split) -> Split:
    """Runs a frozen body once, so that a head alone trains on what it gives."""

    @torch.no_grad()
    def run(table: Table) -> Table:
        return torch.cat([body.eval()(piece) for piece in as_tensor(table[0]).split(64)]).numpy(), table[1]

    return run(data[0]), run(data[1])


def as_tensor(values: Array) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else torch.int64).contiguous()


def itself(table: Table) -> Table:
    flat = table[0].reshape(len(table[0]), -1)
    return flat, flat


def river(name: str) -> Callable[[], Split]:
    return lambda: split(sources.from_river(name), scale=True)


def digits(*shape: int) -> Callable[[], Split]:
    return lambda: split(sources.digits(), shape=shape)


def minilm(*, lora: bool) -> nn.Module:
    return nn.Sequential(nets.MiniLM(lora=lora), nn.Linear(384, 3))


EPOCHS = {
    "segment-linear": Epochs(river("ImageSegments"), lambda: nets.dense(18, 7), 10, rate=0.2),
    "diabetes-linear": Epochs(lambda: split(sources.diabetes(), scale=True), lambda: nets.dense(10, 1), 20, test=True),
    "digits-mlp": Epochs(digits(), lambda: nets.dense(64, 128, 10), 10, rate=0.02),
    "digits-mlp-long": Epochs(digits(), lambda: nets.dense(64, 32, 10), 100),
    "adult-mlp": Epochs(lambda: split(sources.adult(12000), scale=True), lambda: nets.dense(66, 64, 2), 4, rate=0.005),
    "bananas-mlp": Epochs(river("Bananas"), lambda: nets.dense(2, 32, 32, 32, 2), 10),
    "phishing-mlp": Epochs(river("Phishing"), lambda: nets.dense(9, 32, 2), 20, test=True),
    "chicks-mlp": Epochs(river("ChickWeights"), lambda: nets.dense(3, 32, 32, 1), 40, test=True),
    "trump-mlp": Epochs(river("TrumpApproval"), lambda: nets.dense(6, 64, 64, 1), 30),
    "mnist-autoencoder": Epochs(lambda: split(itself(sources.mnist())), lambda: nets.dense(196, 64, 16, 64, 196), 8),
    "mnist-cnn": Epochs(lambda: split(sources.mnist()), lambda: nets.cnn(14), 4),
    "digits-cnn": Epochs(digits(8, 8), lambda: nets.cnn(8, normalised=True), 10, test=True),
    "temperatures-gru": Epochs(
        lambda: split(sources.temperatures(14), scale=True, shape=(14, 1)), lambda: nets.Recurrent(nn.GRU(1, 16), 1), 4
    ),
    "mnist-lstm": Epochs(lambda: split(sources.mnist()), lambda: nets.Recurrent(nn.LSTM(14, 32), 10), 5, test=True),
    "brown-transformer": Epochs(
        lambda: split(sources.characters(16, 6000)),
        lambda: nets.Transformer(nn.Embedding(30, 32), 16, 30, causal=True),
        epochs=2,
        batch=16,
    ),
    "digits-transformer": Epochs(
        digits(8, 8), lambda: nets.Transformer(nn.Linear(8, 32), 8, 10, causal=False), 10, test=True
    ),
    "minilm-head": Epochs(lambda: features(nets.MiniLM(), genres()), lambda: nets.dense(384, 3), 5, batch=16),
    "resnet18-head": Epochs(
        lambda: features(nets.ResNet18(), digits()()), lambda: nets.dense(512, 10), 3, 16, test=True
    ),
    "minilm-full": Epochs(genres, lambda: minilm(lora=False), 2, batch=16, rate=1e-4),
    "minilm-lora": Epochs(genres, lambda: minilm(lora=True), 2, batch=16, rate=5e-3, test=True),
    "resnet18-full": Epochs(digits(), lambda: nn.Sequential(nets.ResNet18(), nn.Linear(512, 10)), 1, 16, rate=1e-3),
}

STREAMS = {
    "elec-stream": Stream(sources.elec, rate=0.005),
    "phishing-stream": Stream(lambda: sources.from_river("Phishing")),
    "adult-stream": Stream(lambda: sources.adult(6000), rate=0.002),
    "segment-stream": Stream(lambda: sources.from_river("ImageSegments"), hidden=(), rate=0.02),
    "digits-stream": Stream(lambda: sources.digits("digits_drift.csv.gz"), hidden=(128,), scaled=False, rate=0.002),
    "mnist-stream": Stream(sources.relabelled, scaled=False, rate=0.005),
    "temperatures-stream": Stream(lambda: sources.temperatures(7), rate=0.002),
    "trump-stream": Stream(lambda: sources.from_river("TrumpApproval")),
    "segment-raw-stream": Stream(lambda: sources.from_river("ImageSegments"), scaled=False, rate=0.001),
    "temperatures-raw-stream": Stream(lambda: sources.temperatures(7), scaled=False, rate=0.0005),
    "sp500-stream": Stream(lambda: sources.from_river("SP500Stocks"), hidden=(), rate=0.002),
    "bananas-stream": Stream(lambda: sources.from_river("Bananas"), test=True),
    "shuttle-stream": Stream(lambda: sources.from_river("Shuttle"), hidden=(), test=True),
    "shuttle-raw-stream": Stream(lambda: sources.from_river("Shuttle"), scaled=False, rate=0.001, test=True),
    "water-stream": Stream(lambda: sources.water_flow(6), hidden=(), test=True),
    "chicks-stream": Stream(lambda: sources.from_river("ChickWeights"), test=True),
    # The EKF was revised with the five test streams above in view. These three were added after that.
    "cancer-stream": Stream(sources.cancer, test=True),
    "flares-stream": Stream(lambda: sources.first_target("SolarFlare"), rate=0.002, test=True),
    "yeast-stream": Stream(lambda: sources.first_target("Yeast"), rate=0.002, test=True),
}
