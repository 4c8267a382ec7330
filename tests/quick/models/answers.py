"""Writes answers.json: what PyTorch gives for the models of tiny.mjs. Needs torch and transformers, and a built margay."""
import json
import subprocess
import tempfile
from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import AutoModel, AutoModelForCausalLM

HERE = Path(__file__).parent
PROMPT = "the cat sat in 12 hats, señor 🐈"
TEXTS = ["The cat sat.", "", "a", "the cat sat on the mat and then it slept for a very long time indeed", "Zébra ☃ cat", "the cat"]


def rounded(tensor):
    return [round(value, 6) for value in tensor.flatten().tolist()]


def decoder(folder):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = Tokenizer.from_file(f"{folder}/tokenizer.json").encode(PROMPT).ids
    long = [(at * at + 3) % 269 for at in range(290)]
    greedy = list(ids)
    for _ in range(12):
        best = model(torch.tensor([greedy])).logits[0, -1].argmax().item()
        if best == model.config.eos_token_id:
            break
        greedy.append(best)
    return {
        "ids": ids,
        "logits": rounded(model(torch.tensor([ids])).logits[0, ::8, ::34]),
        "long": rounded(model(torch.tensor([long])).logits[0, -1, ::17]),
        "greedy": greedy[len(ids):],
    }


def encoder(folder, is_mean):
    model, tokenizer = AutoModel.from_pretrained(folder), Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.enable_truncation(24)
    states = [model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0] for text in TEXTS]
    pooled = [torch.nn.functional.normalize(rows.mean(0), dim=0) if is_mean else rows[0] for rows in states]
    return rounded(torch.stack(pooled)[:, ::4])


with tempfile.TemporaryDirectory() as root, torch.no_grad():
    subprocess.run(["node", HERE / "tiny.mjs", root], check=True)
    answers = {"prompt": PROMPT, "texts": TEXTS}
    answers |= {name: decoder(f"{root}/{name}") for name in ["llama", "llama3", "mistral", "qwen2"]}
    answers |= {name: encoder(f"{root}/{name}", name == "bert") for name in ["bert", "roberta"]}
(HERE / "answers.json").write_text(json.dumps(answers, ensure_ascii=False))
