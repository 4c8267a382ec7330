"""Exports tiny random models with both of PyTorch's exporters, and records PyTorch's answers at other sizes.

python tests/quick/onnx/exports.py [FOLDER [NAME ...]]. It needs torch, transformers, onnx, onnxscript and safetensors.
"""
import gzip
import io
import sys
from pathlib import Path

import onnx
import torch
import transformers as hf
from safetensors.torch import save
from torch import nn
from torch.nn import functional as F


class Call(nn.Module):
    def __init__(self, run, **parts):
        super().__init__()
        self.run, self.parts = run, nn.ModuleDict(parts)

    def forward(self, *inputs):
        return self.run(self.parts, *inputs)


def text(model, output="last_hidden_state"):
    def run(p, ids, mask):
        more = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
        return p.net(input_ids=ids, attention_mask=mask, **more)[output]

    def inputs(batch, length):
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, -2:] = 0
        return torch.randint(1, 16, (batch, length)), mask

    return Call(run, net=model), inputs, [1]


def images(model, channels=3):
    return model, lambda batch, size: (torch.randn(batch, channels, 2 * size, 2 * size + 2),), [2, 3]


def steps(model, width=4):
    return model, lambda batch, length: (torch.randn(batch, length, width),), [1]


def conv_norm(a, b, size, activation, **settings):
    return nn.Sequential(nn.Conv2d(a, b, size, padding=size // 2, **settings), nn.BatchNorm2d(b), activation)


def resnet(p, x):
    x = F.max_pool2d(p.stem(x), 3, 2, 1)
    return p.head(F.adaptive_avg_pool2d((x + p.block(x)).relu(), 1).flatten(1))


def mobile(p, x):
    x = p.depthwise(p.expand(x))
    return F.avg_pool2d(x * F.hardsigmoid(p.gate(x.mean((2, 3), keepdim=True))), 2)


def unet(p, x):
    x = F.silu(p.norm(p.down(F.pad(x, (1, 1, 1, 1), "reflect"))))
    low = F.max_pool2d(x, 2)
    ups = [p.up(low), F.interpolate(low, scale_factor=2.0), F.interpolate(low, size=x.shape[2:], mode="bilinear")]
    return F.pixel_shuffle(p.out(torch.cat(ups, 1)), 2)[:, :, ::3, ::3]


def convnext(p, x):
    x = p.stem(x)
    centred = x - x.mean(1, keepdim=True)
    x = centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)
    return (x + p.mix(p.spread(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)).amax((2, 3))


def speech(p, x):
    x = F.leaky_relu(p.up(F.glu(p.norm(p.conv(F.pad(x.transpose(1, 2), (4, 0)))), 1)), 0.1)
    return torch.log_softmax(x.cumsum(2).transpose(1, 2), -1)


def experts(p, x):
    weights, chosen = p.router(x).softmax(-1).topk(2)
    every = p.experts(x).unflatten(-1, (3, 4))
    picked = every.gather(2, chosen[..., None].expand(-1, -1, -1, 4))
    return torch.einsum("blk,blkd->bld", weights, picked) + torch.zeros_like(x).scatter_add(2, chosen, weights)


SMALL = dict(vocab_size=16, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8, max_position_embeddings=16)
MODELS = {
    "mlp": lambda: steps(nn.Sequential(nn.Linear(4, 6), nn.GELU(), nn.LayerNorm(6), nn.Linear(6, 3), nn.Softmax(-1))),
    "resnet": lambda: images(Call(resnet, stem=conv_norm(3, 4, 3, nn.ReLU()), block=conv_norm(4, 4, 3, nn.Identity(), bias=False), head=nn.Linear(4, 3))),
    "mobilenet": lambda: images(Call(mobile, expand=conv_norm(3, 4, 1, nn.ReLU6()), depthwise=conv_norm(4, 4, 3, nn.Hardswish(), groups=4, stride=2), gate=nn.Conv2d(4, 4, 1))),
    "unet": lambda: images(Call(unet, down=nn.Conv2d(1, 4, 3), norm=nn.GroupNorm(2, 4), up=nn.ConvTranspose2d(4, 2, 2, 2), out=nn.Conv2d(10, 4, 1)), 1),
    "convnext": lambda: images(Call(convnext, stem=nn.Conv2d(3, 4, 2, 2), spread=nn.Conv2d(4, 4, 3, padding=1, groups=4), mix=nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 4), nn.GELU("tanh")))),
    "lstm": lambda: steps(Call(lambda p, x: p.rnn(x)[0], rnn=nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True))),
    "gru": lambda: steps(Call(lambda p, x: p.head(p.rnn(x)[0][:, -1]), rnn=nn.GRU(4, 3, batch_first=True), head=nn.Linear(3, 2))),
    "speech": lambda: steps(Call(speech, conv=nn.Conv1d(4, 6, 3, dilation=2), norm=nn.InstanceNorm1d(6, affine=True), up=nn.ConvTranspose1d(3, 2, 4, 2, 1))),
    "experts": lambda: steps(Call(experts, router=nn.Linear(4, 3), experts=nn.Linear(4, 12))),
    "bert": lambda: text(hf.BertModel(hf.BertConfig(**SMALL), add_pooling_layer=False)),
    "gpt2": lambda: text(hf.GPT2LMHeadModel(hf.GPT2Config(**SMALL, n_inner=8, use_cache=False)), "logits"),
    "llama": lambda: text(hf.LlamaForCausalLM(hf.LlamaConfig(**SMALL, num_key_value_heads=1, use_cache=False)), "logits"),
    "t5": lambda: text(hf.T5Model(hf.T5Config(vocab_size=16, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, use_cache=False))),
}


def without_notes(model):
    """The newer exporter notes each node's Python source, with the paths of this machine."""
    graphs = [model.graph, *model.functions]
    for graph in graphs:
        del graph.value_info[:]
        graphs += [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
        tensors = [*graph.input, *graph.output, *graph.initializer] if isinstance(graph, onnx.GraphProto) else []
        for item in [graph, *graph.node, *tensors]:
            item.ClearField("metadata_props")
            item.ClearField("doc_string")
    return model.SerializeToString()


def export(name, folder):
    torch.manual_seed(0)
    model, inputs, free = MODELS[name]()
    for key, tensor in model.eval().state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5) if "running_var" in key else tensor.add_(0.2 * torch.randn_like(tensor))
    example = inputs(2, 6)
    names = [f"x{at}" for at in range(len(example))]
    answers = {}
    for case, sizes in enumerate([(1, 4), (3, 7)]):
        given = inputs(*sizes)
        answers |= {f"{case}.{key}": x.detach().contiguous() for key, x in zip([*names, "y"], [*given, model(*given)])}
    (folder / f"{name}.safetensors").write_bytes(save(answers))
    shapes = tuple({dim: torch.export.Dim.DYNAMIC for dim in [0, *free]} for _ in names)
    for exporter in ["script", "dynamo"]:
        try:
            if exporter == "script":
                file, axes = io.BytesIO(), {key: {dim: f"d{dim}" for dim in [0, *free]} for key in names}
                torch.onnx.export(model, example, file, input_names=names, output_names=["y"], dynamic_axes=axes, dynamo=False, opset_version=14)
                proto = onnx.load_from_string(file.getvalue())
            else:
                proto = torch.onnx.export(model, example, input_names=names, output_names=["y"], dynamic_shapes=(shapes,) if isinstance(model, Call) else shapes, verbose=False).model_proto
            (folder / f"{name}.{exporter}.onnx.gz").write_bytes(gzip.compress(without_notes(proto), mtime=0))
        except Exception as error:
            print(f"PyTorch cannot export {name} with {exporter}: {str(error)[:300]}", flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "exports"
    folder.mkdir(exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        export(name, folder)
