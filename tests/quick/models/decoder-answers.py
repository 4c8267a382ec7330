"""Writes gpt2.bin, and decoder-answers.json: what transformers gives for tiny-decoders.mjs and tiny-tokenizers.mjs. Needs a built margay."""
import json
import subprocess
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, GPT2LMHeadModel

HERE = Path(__file__).parent
WRITE = """
import { writeFolder } from "./tiny.mjs";
import { MORE_DECODERS } from "./tiny-decoders.mjs";
import { MESSAGES, TEMPLATES, TEXTS, TOKENIZERS, withTemplate } from "./tiny-tokenizers.mjs";
const write = (files, name) => writeFolder(files, `${process.argv[1]}/${name}`);
const all = (kinds) => Object.entries(kinds).map(([name, files]) => [name, write(files(), name)]);
const templates = TEMPLATES.map((template, at) => write(withTemplate(template), at));
console.log(JSON.stringify([all(MORE_DECODERS), all(TOKENIZERS), templates, TEXTS, MESSAGES]));
"""
IDS = torch.tensor([[(at * at + 3) % 269 for at in range(290)]])


def words(values):
    """A string keeps a list on one line of the file."""
    return " ".join(str(round(value, 5)) for value in values)


def decoder(folder):
    # Dynamic scaling remembers the longest sequence so far, so the longest comes last.
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    short = model(IDS[:, :40]).logits[0, ::13, ::68]
    greedy = model.generate(IDS[:, :58], attention_mask=torch.ones(1, 58), max_new_tokens=12)[0, 58:].tolist()
    ends = torch.tensor(model.generation_config.eos_token_id).flatten().tolist()
    return {
        "short": words(short.flatten().tolist()),
        "greedy": words(greedy[:-1] if greedy[-1] in ends else greedy),
        "long": words(model(IDS).logits[0, -1, ::34].tolist()),
    }


def pickled():
    """A random GPT-2 as `torch.save` writes it, with its tied table under both names."""
    torch.manual_seed(0)
    config = {"vocab_size": 272, "n_positions": 8, "n_embd": 4, "n_layer": 1, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**config, initializer_range=0.5)).eval()
    torch.save(model.state_dict(), HERE / "gpt2.bin")
    return {"config": config, "logits": words(model(IDS[:, :8]).logits[0, -1, ::34].tolist())}


with tempfile.TemporaryDirectory() as root, torch.no_grad():
    written = subprocess.run(["node", "--input-type=module", "-e", WRITE, root], cwd=HERE, check=True, stdout=subprocess.PIPE)
    decoders, tokenizers, templates, texts, messages = json.loads(written.stdout)
    load = AutoTokenizer.from_pretrained
    answers = {
        "pickled": pickled(),
        "decoders": {name: decoder(folder) for name, folder in decoders},
        "tokenizers": {name: [words(ids) for ids in load(folder)(texts).input_ids] for name, folder in tokenizers},
        "templates": [load(folder).apply_chat_template(messages, tokenize=False) for folder in templates],
    }
(HERE / "decoder-answers.json").write_text(json.dumps(answers, ensure_ascii=False, indent=2) + "\n", "utf8")
