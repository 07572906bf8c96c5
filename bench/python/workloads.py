"""The models that are measured, and the batches that every contender trains on."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Workload:
    build: Callable[[], nn.Module]
    input_shape: tuple[int, ...]  # of one batch
    classes: int  # 0 means a squared error against a target in the input's shape
    batches: int
    published: str | None = None  # the repository of a text model's own export, which then takes tokens


def mlp(*widths: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Linear(widths[0], widths[1])]
    for i in range(1, len(widths) - 1):
        layers += [nn.ReLU(), nn.Linear(widths[i], widths[i + 1])]
    return nn.Sequential(*layers)


def cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )


def transformer() -> nn.Module:
    # Sequential hides the layer's optional arguments, which the TorchScript exporter would trace.
    return nn.Sequential(nn.TransformerEncoderLayer(384, 6, 1536, dropout=0, activation="gelu", batch_first=True))


class MiniLM(nn.Module):
    """The encoder that its published export holds, which has neither dropout nor a pooler."""

    def __init__(self) -> None:
        from transformers import BertModel  # here, so that the other models do not pay for it at start-up

        super().__init__()
        self.bert = BertModel.from_pretrained(
            "sentence-transformers/all-MiniLM-L6-v2",
            add_pooling_layer=False,
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        )

    def forward(self, ids: Tensor, **others: Tensor) -> Tensor:
        states: Tensor = self.bert(ids, **others).last_hidden_state
        return states


def torchvision_model(name: str, **options: float) -> nn.Module:
    import torchvision  # here, so that the other models do not pay for it at start-up

    return torchvision.models.get_model(name, **options)


WORKLOADS = {
    "tiny": Workload(lambda: mlp(8, 32, 2), (1, 8), 2, 512),
    "mlp": Workload(lambda: mlp(784, 512, 512, 10), (32, 784), 10, 8),
    "transformer": Workload(transformer, (8, 128, 384), 0, 1),
    "minilm": Workload(MiniLM, (8, 128, 384), 0, 1, "Xenova/all-MiniLM-L6-v2"),
    "cnn": Workload(cnn, (64, 1, 28, 28), 10, 8),
    "resnet18": Workload(lambda: torchvision_model("resnet18"), (8, 3, 224, 224), 1000, 1),
    "mobilenetv2": Workload(lambda: torchvision_model("mobilenet_v2", dropout=0), (8, 3, 224, 224), 1000, 1),
    "0.1M": Workload(lambda: mlp(256, 209, 209, 10), (32, 256), 10, 8),
    "1M": Workload(lambda: mlp(256, 875, 875, 10), (32, 256), 10, 8),
    "10M": Workload(lambda: mlp(256, 3031, 3031, 10), (32, 256), 10, 8),
}
