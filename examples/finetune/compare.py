"""Repeats a recorded run of full fine-tuning with AdamW in PyTorch, and compares the losses: compare.py RECORD.

It loads the publishers' PyTorch weights, not the ONNX files. It exits with 1 if any step differs by more than 1%.
"""

import base64
import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

TOLERANCE = 0.01


def decode(arrays: dict[str, Any]) -> dict[str, Tensor]:
    def one(array: dict[str, Any]) -> Tensor:
        data = bytearray(base64.b64decode(array["Data"]))
        return torch.frombuffer(data, dtype=getattr(torch, array["DType"])).reshape(array["Shape"])

    return {name: one(array) for name, array in arrays.items()}


def load_backbone(is_text: bool) -> nn.Module:
    if is_text:
        import transformers

        return transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()  # no dropout
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).train()  # the batch's statistics


def features(backbone: nn.Module, inputs: dict[str, Tensor]) -> Tensor:
    if "input" in inputs:
        return backbone(inputs["input"])
    mask = inputs["attention_mask"].unsqueeze(-1)
    return (backbone(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)


def main() -> int:
    record = json.loads(Path(sys.argv[1]).read_text())
    backbone = load_backbone("input_ids" in record["Batches"][0])
    head = {name: value.requires_grad_() for name, value in decode(record["Head"]).items()}
    optimizer = torch.optim.AdamW([*backbone.parameters(), *head.values()], lr=record["Rate"], weight_decay=0.01)
    worst = 0.0
    for step, (arrays, ours) in enumerate(zip(record["Batches"], record["Losses"], strict=True), start=1):
        inputs = decode(arrays)
        target = inputs.pop("target")
        loss = nn.functional.cross_entropy(features(backbone, inputs) @ head["weight"] + head["bias"], target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        worst = max(worst, abs(ours / loss.item() - 1))
        print(f"step {step}: onnxtrain {ours:.6f}, PyTorch {loss.item():.6f}")
    print(f"the largest difference is {worst:.4%}")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
