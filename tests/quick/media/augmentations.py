"""Writes augmentations.jsonl: what torchvision's functions give. Run it by hand."""

import json
from pathlib import Path

import torch
from torchvision.transforms.v2 import functional as V

CASES = [
    *[(f"adjust_{name}", [factor], {}) for name in ("brightness", "contrast", "saturation") for factor in (0.3, 1.7)],
    ("adjust_hue", [0.2], {}),
    ("adjust_hue", [-0.45], {}),
    ("gaussian_blur", [[3, 5]], {}),
    ("gaussian_blur", [[5, 3], [0.6, 2]], {}),
    ("rotate", [25], {}),
    ("rotate", [-130], {"interpolation": "bilinear", "expand": True}),
    ("rotate", [90], {"expand": True}),
    ("rotate", [40], {"interpolation": "bilinear", "center": [1, 3], "fill": [1, 0, 1]}),
    ("affine", [20, [1, -1], 1.3, [10, -15]], {"interpolation": "bilinear"}),
    ("affine", [-70, [0, 2], 0.8, [25, 0]], {"fill": 1, "center": [4, 1]}),
]

pixels = (torch.arange(120) ** 2 * 7 % 251).to(torch.uint8).view(2, 3, 4, 5)
with Path(__file__).with_suffix(".jsonl").open("w") as file:
    for name, args, options in CASES:
        given = {key: V.InterpolationMode(value) if key == "interpolation" else value for key, value in options.items()}
        whole, floats = (getattr(V, name)(image, *args, **given) for image in (pixels[0], pixels / 255))
        case = {"name": name, "args": args, "options": options, "shape": list(floats.shape), "bytes": whole.flatten().tolist()}
        case["floats"] = [round(value, 5) for value in floats[1].flatten().tolist()]
        file.write(json.dumps(case, separators=(",", ":")) + "\n")
