"""The cases of the corpus: a model, its inputs, its loss and how it is exported."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from .dense import TwoInput, mlp, twin_norms
from .sequence import CBOW, GPT, TCN, BiGRU, Encoder, Llama, LSTMTagger
from .vision import MobileNetV3, UNet, ViT, autoencoder, batchnorm_dropout, lenet, resnet

Loss = Literal["cross_entropy", "mse", "bce_with_logits"]
Inputs = Callable[[int], dict[str, Tensor]]


@dataclass(frozen=True)
class Spec:
    name: str
    build: Callable[[], nn.Module]
    inputs: Inputs  # batch size -> inputs, in the order of forward's arguments
    loss: Loss = "cross_entropy"
    class_axis: int = 1
    dynamic: tuple[str, ...] = ("batch",)  # names of the leading dynamic axes; () fixes every shape
    training: bool = False
    fold: bool = True  # False turns the exporter's optimiser off
    randomise: bool = True
    exporters: tuple[str, ...] = ("dynamo", "legacy", "joint")
    note: str = ""


def floats(*shape: int) -> Inputs:
    return lambda n: {"input": torch.randn(n, *shape)}


def tokens(vocab: int, length: int, padded: bool = False) -> Inputs:
    """Token ids. With padded, row i ends in i zeros."""

    def make(n: int) -> dict[str, Tensor]:
        ids = torch.randint(1, vocab, (n, length))
        return {"input_ids": ids * (torch.arange(length) < length - torch.arange(n)[:, None]) if padded else ids}

    return make


def masked_tokens(n: int) -> dict[str, Tensor]:
    batch = tokens(20, 7, padded=True)(n)
    return batch | {"attention_mask": (batch["input_ids"] != 0).long()}


PLAIN = ("dynamo", "legacy")

SPECS = [
    Spec("linear", lambda: nn.Linear(5, 1), floats(5), "mse"),
    Spec("mlp", mlp, floats(10)),
    Spec("lenet", lenet, floats(1, 12, 12), dynamic=()),
    Spec(
        "resnet",
        lambda: resnet(skip_bias=True),
        floats(3, 12, 12),
        note="The shortcut convolution has a bias: without one the dynamo optimiser writes a wrong model.",
    ),
    Spec("resnet_unfolded", lambda: resnet(skip_bias=False), floats(3, 12, 12), fold=False, exporters=PLAIN),
    Spec("mobilenetv3", MobileNetV3, floats(3, 10, 10)),
    Spec("tcn", TCN, floats(3, 16), "mse"),
    Spec("unet", UNet, floats(2, 8, 8), exporters=PLAIN),
    Spec("cbow", CBOW, tokens(20, 6, padded=True)),
    Spec("lstm", LSTMTagger, tokens(20, 4), class_axis=2),
    Spec("bigru", BiGRU, floats(4, 4), "bce_with_logits"),
    Spec("encoder", Encoder, masked_tokens),
    Spec("gpt", GPT, tokens(23, 7), class_axis=2, dynamic=("batch", "sequence")),
    Spec(
        "gpt_unfolded",
        lambda: GPT(layers=1),
        tokens(23, 7),
        class_axis=2,
        dynamic=("batch", "sequence"),
        fold=False,
        exporters=PLAIN,
    ),
    Spec("llama", Llama, tokens(23, 7), class_axis=2, dynamic=("batch", "sequence")),
    Spec("vit", ViT, floats(3, 8, 8)),
    Spec("vit_fixed", ViT, floats(3, 8, 8), dynamic=(), exporters=PLAIN),
    Spec("autoencoder", autoencoder, floats(1, 8, 8), "mse", dynamic=()),
    Spec("two_input", TwoInput, lambda n: {"left": torch.randn(n, 6), "right": torch.randn(n, 6)}, "bce_with_logits"),
    Spec(
        "train_bn",
        lambda: batchnorm_dropout(0.0),
        floats(2, 6, 6),
        training=True,
        fold=False,
        exporters=("legacy",),
        note="Training mode, dropout ratio 0: deterministic, normalised with the statistics of the batch.",
    ),
    Spec(
        "train_dropout",
        lambda: batchnorm_dropout(0.25),
        floats(2, 6, 6),
        training=True,
        fold=False,
        exporters=("legacy",),
        note="Training mode, dropout ratio 0.25: the expected values hold with every Dropout acting as the identity.",
    ),
    Spec(
        "train_batchstats",
        lambda: batchnorm_dropout(0.25, track=False),
        floats(2, 6, 6),
        training=True,
        exporters=("dynamo",),
        note="As train_dropout, without running statistics, which the dynamo exporter cannot export in training mode.",
    ),
    Spec(
        "trap_dedup",
        twin_norms,
        floats(5),
        randomise=False,
        exporters=PLAIN,
        note="Two untouched LayerNorms hold equal values. A merged initializer's gradient is the sum over "
        "its parameters.",
    ),
    Spec(
        "trap_padding",
        lambda: CBOW(masked=False),
        tokens(20, 6, padded=True),
        exporters=PLAIN,
        note="padding_idx is lost: the graph gives row 0 a gradient, PyTorch gives it zero. The graph's is expected.",
    ),
]
