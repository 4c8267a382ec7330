"""Writes answers.json: what PyTorch and llama.cpp give for the real models.

Needs torch, transformers, gguf and ml_dtypes, and on the path llama-quantize and llama-perplexity (conda-forge's llama.cpp).
"""
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

HERE = Path(__file__).parent
MINILM, SMOLLM = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (HERE / "text.txt").read_text("utf8")
CONTEXT = 256


def rounded(tensor, digits):
    return [round(value, digits) for value in tensor.flatten().tolist()]


def embeddings():
    model, tokenizer = AutoModel.from_pretrained(MINILM), AutoTokenizer.from_pretrained(MINILM)

    def start(tokens):
        offsets = tokenizer(TEXT, return_offsets_mapping=True, truncation=True, max_length=tokens).offset_mapping
        return TEXT[: offsets[-2][1]]

    texts = [start(16), start(128), "Où est le café? 猫 🐈", "", "How do cats climb down trees at night, and why?"]
    batch = tokenizer([*texts, TEXT], padding=True, truncation=True, max_length=256, return_tensors="pt")
    mask = batch.attention_mask.unsqueeze(-1)
    pooled = (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
    # A string a row keeps the file short. The last row is of the whole text, which is cut.
    return {"texts": texts, "rows": [" ".join(map(str, rounded(row, 6))) for row in torch.nn.functional.normalize(pooled)]}


def language():
    model = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    tokenizer = Tokenizer.from_file(hf_hub_download(SMOLLM, "tokenizer.json"))
    messages = [{"role": "user", "content": "Why is the sky blue?"}]
    chat = AutoTokenizer.from_pretrained(SMOLLM).apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    awkward = "  It's 12,345.6 °C\t\n\n naïve 猫 🐈‍⬛ <|im_end|>x  "

    def greedy(prompt):
        ids = torch.tensor([tokenizer.encode(prompt).ids])
        new = model.generate(ids, max_new_tokens=32, do_sample=False)[0, ids.shape[1] :].tolist()
        return {"prompt": prompt, "ids": new, "text": tokenizer.decode(new)}

    logits = model(torch.tensor([tokenizer.encode(TEXT).ids[:48]])).logits[0]
    return {
        "awkward": {"text": awkward, "ids": tokenizer.encode(awkward).ids},
        "logits": {"sampled": rounded(logits[::6, ::2048], 5), "largest": rounded(logits.amax(1), 5)},
        "completion": greedy("The history of the bicycle begins"),
        "chat": {"messages": messages, **greedy(chat)},
    }


def perplexity(scratch):
    files = [hf_hub_download(SMOLLM, name) for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]]
    half, ours, theirs = (f"{scratch}/{name}.gguf" for name in ["f16", "python", "llama"])
    for path, kind in [(half, "F16"), (ours, "Q4_0")]:
        subprocess.run([sys.executable, HERE / "make-gguf.py", Path(files[0]).parent, path, kind], check=True)
    subprocess.run(["llama-quantize", half, theirs, "Q4_0"], check=True, capture_output=True)
    first, second = ({t.name: t.data.tobytes() for t in gguf.GGUFReader(path).tensors} for path in [ours, theirs])
    assert first == second, "make-gguf.py and llama-quantize disagree"
    command = ["llama-perplexity", "-m", ours, "-f", HERE / "text.txt", "-c", str(CONTEXT), "-b", str(CONTEXT), "-t", "1"]
    log = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    value = float(re.search(r"Final estimate: PPL = ([\d.]+)", log)[1])
    return {"sha256": hashlib.sha256(Path(ours).read_bytes()).hexdigest(), "context": CONTEXT, "value": value}


with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
    answers = {"embeddings": embeddings(), **language(), "perplexity": perplexity(scratch)}
(HERE / "answers.json").write_text(json.dumps(answers, ensure_ascii=False), "utf8")
