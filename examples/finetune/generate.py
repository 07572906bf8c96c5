"""Asks a language model a few questions through onnxruntime-genai: generate.py FOLDER [MODEL].

FOLDER is what genai's builder wrote. MODEL, such as a trained export, takes the place of its model.onnx.
"""

import json
import os
import sys

import onnxruntime_genai as genai

# None of these is in replies.jsonl.
QUESTIONS = [
    "What is the capital of Japan?",
    "What colour is snow?",
    "Which animal says moo?",
    "Who wrote Oliver Twist?",
]
LONGEST_REPLY = 24


def reply(model: genai.Model, tokenizer: genai.Tokenizer, question: str) -> str:
    prompt = tokenizer.encode(
        tokenizer.apply_chat_template(json.dumps([{"role": "user", "content": question}]), add_generation_prompt=True)
    )
    settings = genai.GeneratorParams(model)
    settings.set_search_options(do_sample=False, max_length=len(prompt) + LONGEST_REPLY)
    generator = genai.Generator(model, settings)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
    return str(tokenizer.decode(generator.get_sequence(0)[len(prompt) :]))


def main() -> None:
    folder, *trained = sys.argv[1:]
    config = genai.Config(folder)
    if trained:
        config.overlay(
            json.dumps(
                {
                    "model": {
                        "decoder": {"filename": os.path.relpath(os.path.realpath(trained[0]), os.path.realpath(folder))}
                    }
                }
            )
        )
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)
    for question in QUESTIONS:
        print(f"{question}  {reply(model, tokenizer, question)!r}")


if __name__ == "__main__":
    main()
