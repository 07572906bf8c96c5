"""Repeats a recorded run of AdamW in PyTorch, and compares the losses: compare.py RECORD.

It loads the publishers' PyTorch weights, not the ONNX files. It exits with 1 if any step differs by more than 1%,
or by 0.1% for a language model.
"""

import base64
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

Loss = Callable[[dict[str, Tensor], Tensor], Tensor]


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


def classifier(added: dict[str, Tensor], is_text: bool) -> tuple[list[Tensor], Loss]:
    backbone, weight, bias = (
        load_backbone(is_text),
        added["head.weight"].requires_grad_(),
        added["head.bias"].requires_grad_(),
    )
    return [*backbone.parameters(), weight, bias], lambda inputs, target: nn.functional.cross_entropy(
        features(backbone, inputs) @ weight + bias, target
    )


def adapted_writer(added: dict[str, Tensor]) -> tuple[list[Tensor], Loss]:
    """Gives SmolLM2 the same adapters through peft. The ONNX file joins q, k and v, so those share an A."""
    import peft
    import transformers

    base = transformers.AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, lora_alpha=8, target_modules="all-linear")).eval()
    factors = {name: nn.Parameter(value.T.contiguous()) for name, value in added.items()}
    for name, layer in base.named_modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            onnx_name = re.sub(r"\.[qkv]_proj", ".qkv_proj", name.replace("self_attn", "attn"))
            layer.lora_A["default"].weight = factors[f"{onnx_name}.MatMul.weight.lora_A"]
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    # In float32, a sum over the vocabulary drops its smallest terms, and the loss comes out about 1e-5 too low.
    return trained, lambda inputs, target: nn.functional.cross_entropy(
        model(**inputs).logits.flatten(0, 1).double(), target.flatten()
    )


def main() -> int:
    record = json.loads(Path(sys.argv[1]).read_text())
    added = decode(record["Added"])
    has_head = "head.weight" in added
    trained, loss_of = classifier(added, "input_ids" in record["Batches"][0]) if has_head else adapted_writer(added)
    optimizer = torch.optim.AdamW(trained, lr=record["Rate"], weight_decay=0.01)
    worst = 0.0
    for step, (arrays, ours) in enumerate(zip(record["Batches"], record["Losses"], strict=True), start=1):
        inputs = decode(arrays)
        target = inputs.pop("target")
        loss = loss_of(inputs, target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        worst = max(worst, abs(ours / loss.item() - 1))
        print(f"step {step}: onnxtrain {ours:.6f}, PyTorch {loss.item():.6f}")
    print(f"the largest difference is {worst:.4%}")
    return int(worst > (0.01 if has_head else 0.001))


if __name__ == "__main__":
    sys.exit(main())
