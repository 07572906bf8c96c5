"""Does with peft what `trainer train` does in this benchmark: with_peft.py FOLDER TOKENS."""

import json
import sys
import time
from pathlib import Path

import peft
import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    folder, tokens = Path(sys.argv[1]), int(sys.argv[2])
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    base = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=8, lora_alpha=8, target_modules="all-linear"))
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 5e-4, fused=True)

    def loss_of(text: str) -> torch.Tensor:
        ids = tokenizer(text, truncation=True, max_length=tokens, return_tensors="pt").input_ids
        return model(input_ids=ids, labels=ids, use_cache=False).loss

    model.train()
    texts = (folder / "train.txt").read_text().splitlines()
    loss_of(texts[0]).backward()
    optimizer.zero_grad()
    began = time.perf_counter()
    for text in texts:
        loss_of(text).backward()
        optimizer.step()
        optimizer.zero_grad()
    (folder / "run").mkdir()
    (folder / "run/metrics.jsonl").write_text(json.dumps({"phase": "train", "seconds": time.perf_counter() - began}))
    model.eval()
    with torch.no_grad():
        print(loss_of((folder / "validation.txt").read_text()).item())
    model.save_pretrained(folder / "adapter")
    torch.save(optimizer.state_dict(), folder / "optimizer.pt")
    model.merge_and_unload().save_pretrained(folder / "merged")


if __name__ == "__main__":
    main()
