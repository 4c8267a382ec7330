"""Records PyTorch's tables after four steps on sparse gradients: python sparse-answers.py > sparse-answers.json"""

import json

import torch

RULES = [
    ["SGD", {"lr": 0.1}],
    ["SGD", {"lr": 0.1, "momentum": 0.9, "maximize": True}],
    ["Adagrad", {"lr": 0.1, "lr_decay": 0.1, "initial_accumulator_value": 0.5}],
    ["SparseAdam", {"lr": 0.1}],
    ["SparseAdam", {"lr": 0.1, "betas": [0.5, 0.8], "eps": 0.01, "maximize": True}],
]
BATCHES = [[1, 3, 1], [0, 2], [4, 4, 4, 1], [3, 2]]


def run(name, options):
    weight = torch.arange(12, dtype=torch.float64).sin().view(6, 2)
    table = torch.nn.Embedding.from_pretrained(weight, freeze=False, padding_idx=2, sparse=True)
    optimizer = getattr(torch.optim, name)(table.parameters(), **options)
    for batch in BATCHES:
        optimizer.zero_grad()
        for part in (batch, batch[:1]):
            table(torch.tensor(part)).add(1).square().sum().backward()
        optimizer.step()
    return table.weight.flatten().tolist()


print(json.dumps({"batches": BATCHES, "runs": [[*rule, run(*rule)] for rule in RULES]}))
