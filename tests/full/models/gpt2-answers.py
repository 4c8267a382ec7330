"""Writes gpt2-answers.json: what transformers gives for DistilGPT2."""
import json
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
PROMPT = "The margay, a small wild cat of São Paulo's forests, is known for"

model, tokenizer = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32), AutoTokenizer.from_pretrained(NAME)
inputs = tokenizer(PROMPT, return_tensors="pt")
with torch.no_grad():
    logits = model(**inputs).logits[0, -1, ::4096]
    new = model.generate(**inputs, max_new_tokens=32, do_sample=False)[0, inputs.input_ids.shape[1] :].tolist()
answers = {"prompt": PROMPT, "logits": [round(value, 5) for value in logits.tolist()], "ids": new, "text": tokenizer.decode(new)}
Path(__file__).with_name("gpt2-answers.json").write_text(json.dumps(answers, ensure_ascii=False) + "\n", "utf8")
