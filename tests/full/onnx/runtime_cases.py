"""Cases that the node tests lack, with ONNX Runtime's answers: its own operators, and rarer forms of the standard ones."""
import itertools

import numpy as np
import onnxruntime
from bundle import add, described, write
from onnx import helper, numpy_helper

random, cases = np.random.default_rng(0), []
onnxruntime.set_default_logger_severity(4)
floats = lambda *shape: random.standard_normal(shape, np.float32)
scales = lambda *shape: np.array(random.uniform(0.01, 0.03, shape), np.float32)
steps = lambda dtype, *shape: np.array(random.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape), dtype)
octets = lambda *shape: random.integers(0, 256, shape, np.uint8)
ints = lambda *items: np.array(items, np.int32)
longs = lambda *items: np.array(items, np.int64)


def graph_case(name, nodes, arrays, outputs, fed, opset, tolerance):
    """The first `fed` arrays are inputs, and the rest are initialisers."""
    feeds = dict(list(arrays.items())[:fed])
    inputs = [helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for key, x in feeds.items()]
    stored = [numpy_helper.from_array(x, key) for key, x in arrays.items() if key not in feeds]
    graph = helper.make_graph(nodes, name, inputs, [helper.make_empty_tensor_value_info(key) for key in outputs], stored)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    results = onnxruntime.InferenceSession(model).run(None, feeds)
    sides = [{key: described(x) for key, x in pairs} for pairs in [feeds.items(), zip(outputs, results)]]
    cases.append({"name": f"{name} #{len(cases)}", "model": add(model), "inputs": sides[0], "outputs": sides[1], "tolerance": tolerance})


def case(op, *inputs, outputs="y", fed=1, opset=19, tolerance=1e-5, own={}, **attributes):
    """`own` holds the attributes whose names are parameters here."""
    domain, _, kind = op.replace("ms.", "com.microsoft.").rpartition(".")
    names, results = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)], outputs.split(",")
    node = helper.make_node(kind, names, results, domain=domain, **own, **attributes)
    graph_case(f"{op} {attributes}", [node], {key: x for key, x in zip(names, inputs) if key}, [key for key in results if key], fed, opset, tolerance)


# Products with blocks round their activations to 8 bits.
for bits, block, zeros, size in itertools.product([2, 4, 8], [16, 32, 128], [False, True], [96, 200]):
    count = -(-size // block)
    zero = octets(5, -(-count * bits // 8)) if zeros else None
    weights = [octets(5, count, block * bits // 8), scales(5, count) * np.float32(1e-5 if size == 200 else 1), zero]
    case("ms.MatMulNBits", floats(2, 3, size), *weights, None, floats(5) if size == 96 else None, K=size, N=5, bits=bits, block_size=block, tolerance=0.02)
case("ms.MatMulNBits", floats(3, 64), octets(4, 2, 16), scales(8), floats(8) + 8, K=64, N=4, block_size=32, tolerance=0.02)
case("ms.MatMulNBits", floats(3, 64).astype("f2"), octets(4, 2, 16), scales(8).astype("f2"), K=64, N=4, block_size=32, tolerance=0.02)
for zero in [None, octets(6, 2)]:
    case("ms.GatherBlockQuantized", octets(6, 24), longs([1, -1], [0, 3]), scales(6, 3), zero, fed=2, block_size=16)

for past, length, more in itertools.product([0, 3], [1, 4], [{}, {"local_window_size": 2}, {"softcap": 1.5, "scale": 0.5}, {"smooth_softmax": 1}, {"do_rotary": 1}, {"do_rotary": 1, "rotary_interleaved": 1}]):
    batch, total = 1 if past and length > 1 else 2, past + length
    cache = [floats(batch, 2, past, 16), floats(batch, 2, past, 16), ints(*[total - 1] * batch), np.array(total, np.int32)]
    tables = [floats(8, 8), floats(8, 8)] if "do_rotary" in more else []
    parts = [floats(batch, length, 128), None, None] if "rotary_interleaved" in more else [floats(batch, length, width) for width in [64, 32, 32]]
    case("ms.GroupQueryAttention", *parts, *cache, *tables, outputs="y,k,v", num_heads=4, kv_num_heads=2, **more)
# Rows of different lengths, in a cache that has room to spare.
buffer = floats(2, 1, 8, 8) * (np.arange(8)[:, None] < ints(2, 4)[:, None, None, None])
case("ms.GroupQueryAttention", floats(2, 1, 16), floats(2, 1, 8), floats(2, 1, 8), buffer, -buffer, ints(2, 4), np.array(5, np.int32), None, None, None, floats(1, 2, 1, 5), floats(2), outputs="y,k,v", num_heads=2, kv_num_heads=1)
for mask, causal in itertools.product([None, ints(3, 5), ints([1, 1, 0, 1, 1], [1, 1, 1, 1, 0])], [0, 1]):
    case("ms.Attention", floats(2, 3, 6), floats(6, 24), floats(24), mask, floats(2, 2, 2, 2, 4), outputs="y,present", num_heads=2, unidirectional=causal)
    case("ms.MultiHeadAttention", *floats(3, 2, 3, 8), floats(24), mask, floats(1, 2, 3, 5), *floats(2, 2, 2, 2, 4), outputs="y,k,v", num_heads=2, unidirectional=causal)
case("ms.Attention", floats(2, 3, 6), floats(6, 12), floats(12), ints(3, 2, 1, 0), None, floats(2, 2, 3, 3), num_heads=2, qkv_hidden_sizes=[2, 2, 8], scale=0.3)
case("ms.MultiHeadAttention", floats(2, 3, 8), *floats(2, 2, 2, 5, 4), floats(24), num_heads=2)
for interleaved, positions in itertools.product([0, 1], [longs(2), longs([0, 1, 2], [4, 2, 5])]):
    case("ms.RotaryEmbedding", floats(2, 3, 16), positions, *floats(2, 8, 4), interleaved=interleaved)
    case("ms.RotaryEmbedding", floats(2, 2, 3, 8), positions, *floats(2, 8, 2), interleaved=interleaved, num_heads=2, rotary_embedding_dim=4)
case("ms.SkipLayerNormalization", *floats(2, 2, 3, 8), *floats(3, 8), outputs="y,,,sum", epsilon=1e-5)
case("ms.SkipSimplifiedLayerNormalization", *floats(2, 2, 3, 8), *floats(2, 8), outputs="y,,,sum", epsilon=1e-5)
case("SimplifiedLayerNormalization", floats(2, 3, 8), floats(8))
case("ms.EmbedLayerNormalization", ints([1, 2, 0]), ints([0, 1, 1]), floats(3, 4), floats(5, 4), floats(2, 4), *floats(2, 4), ints([1, 1, 0]), outputs="y,lengths")
for op, biases in [("Gelu", 0), ("QuickGelu", 0), ("FastGelu", 1), ("BiasGelu", 1)]:
    case(f"ms.{op}", floats(3, 4), *floats(biases, 4))
case("ms.FusedMatMul", floats(2, 4, 3), floats(2, 5, 4), transA=1, transB=1, alpha=0.5)

for dtype, columns in itertools.product([np.int8, np.uint8], [[], [5]]):
    weight = {"w": steps(dtype, 40, 5), "ws": scales(*columns), "wz": steps(dtype, *columns) * dtype(len(columns)), "b": floats(5)}
    case("MatMulInteger", octets(2, 3, 40), weight["w"], octets(), weight["wz"], tolerance=0)
    case("ms.DynamicQuantizeMatMul", floats(2, 3, 40), *weight.values())
    case("ms.MatMulIntegerToFloat", octets(3, 40), weight["w"], scales(), weight["ws"], octets(), weight["wz"], weight["b"])
    layer = [("DynamicQuantizeLinear", "x", "q s z"), ("MatMulInteger", "q w z wz", "i"), ("Cast", "i", "f"), ("Mul", "s ws", "t"), ("Mul", "f t", "p"), ("Add", "b p", "y")]
    nodes = [helper.make_node(op, a.split(), b.split(), **({"to": 1} if op == "Cast" else {})) for op, a, b in layer]
    graph_case("a dynamically quantised layer", nodes, {"x": floats(2, 3, 40), **weight}, ["y"], 1, 13, 1e-5)
case("ConvInteger", octets(1, 80, 5, 5), octets(4, 40, 3, 3), octets(), octets(), group=2, pads=[1, 0, 1, 2], tolerance=0)
# Sums this large are not exact in float32.
case("ConvInteger", octets(2, 56, 12, 16) | 240, octets(8, 56, 3, 3) | 240, tolerance=0)
case("ConvInteger", octets(2, 3, 9, 8), octets(4, 3, 3, 2), octets(), octets(), pads=[1, 0, 1, 2], strides=[2, 1], dilations=[1, 2], tolerance=0)
case("ConvInteger", octets(2, 3, 9), octets(4, 3, 3), octets(), auto_pad="SAME_UPPER", tolerance=0)
case("QLinearConv", octets(1, 3, 5, 5), scales(), octets(), steps(np.int8, 4, 3, 3, 3), scales(4), np.zeros(4, np.int8), scales() * np.float32(40), octets(), ints(9, -70, 400, 3), tolerance=0.005)
quantized = lambda *shape: [octets(*shape), scales(), octets()]
for op in ["ms.QLinearAdd", "ms.QLinearMul"]:
    case(op, *quantized(3, 4), *quantized(4), scales(), octets(), tolerance=0.005)
case("ms.QLinearGlobalAveragePool", *quantized(1, 3, 4, 4), scales(), octets(), tolerance=0.005)
for op, more in [("Sigmoid", {}), ("LeakyRelu", {"alpha": 0.2}), ("AveragePool", {"kernel_shape": [2, 3], "pads": [0, 1, 0, 1]})]:
    case(f"ms.QLinear{op}", *quantized(1, 3, 4, 4), scales(), octets(), tolerance=0.005, **more)
case("ms.QLinearSoftmax", *quantized(2, 3, 4), np.array(1 / 256, "f"), np.array(0, "u1"), axis=1, tolerance=0.01, own={"opset": 13})
case("ms.QLinearConcat", scales(), octets(), *quantized(2, 3), *quantized(2, 4), axis=1, tolerance=0.005)
case("ms.QGemm", *quantized(3, 4), *quantized(5, 4), ints(1, 2, 3, 4, 5), transB=1)

for (op, gates), direction in itertools.product([("RNN", 1), ("GRU", 3), ("LSTM", 4)], ["reverse", "bidirectional"]):
    ways = 1 + (direction == "bidirectional")
    given = [floats(5, 2, 3), floats(ways, 4 * gates, 3), floats(ways, 4 * gates, 4), floats(ways, 8 * gates), ints(3, 5), floats(ways, 2, 4)]
    if op == "LSTM":
        case(op, *given, floats(ways, 2, 4), floats(ways, 12), outputs="y,h,c", hidden_size=4, direction=direction, input_forget=ways - 1)
    else:
        case(op, *given, outputs="y,h", hidden_size=4, direction=direction, **({"linear_before_reset": ways - 1} if op == "GRU" else {"clip": 0.7}))
# Longer sequences take the fused layers.
for (op, gates, more), direction, has_all in itertools.product([("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})], ["reverse", "bidirectional"], [False, True]):
    ways, states = 1 + (direction == "bidirectional"), gates - 2
    optional = [floats(ways, 8 * gates), None, *floats(states, ways, 2, 4)] if has_all else []
    case(op, floats(9, 2, 3), floats(ways, 4 * gates, 3), floats(ways, 4 * gates, 4), *optional, outputs="y,h,c"[: 1 + 2 * states], hidden_size=4, direction=direction, **more)
# ONNX Runtime also rounds this one's activations.
for columns in [[], [16]]:
    parameters = [scales(2, *columns) / 2, np.zeros((2, *columns), np.int8), scales(2, *columns) / 2, np.zeros((2, *columns), np.int8)]
    case("ms.DynamicQuantizeLSTM", floats(5, 2, 3), steps(np.int8, 2, 3, 16), steps(np.int8, 2, 4, 16), floats(2, 32), *[None] * 4, *parameters, outputs="y,h,c", hidden_size=4, direction="bidirectional", tolerance=0.02)
for pad in [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"pads": [0, 2, 1, 0]}]:
    case("Conv", floats(1, 4, 6, 7), floats(6, 2, 2, 3), floats(6), group=2, strides=[2, 3], **pad)
    case("ConvTranspose", floats(1, 4, 3, 4), floats(4, 3, 3, 4), floats(6), group=2, strides=[2, 3], **pad)
    case("MaxPool", floats(2, 2, 6, 7), outputs="y,at", kernel_shape=[2, 3], strides=[2, 2], **pad)
    for counts in [0, 1]:
        case("AveragePool", floats(1, 2, 6, 7), kernel_shape=[2, 3], strides=[2, 2], count_include_pad=counts, ceil_mode=int("pads" in pad), **pad)
for mode in ["nearest", "linear"]:
    case("Upsample", floats(1, 1, 3, 4), np.array([1, 1, 2, 1.5], "f"), opset=9, mode=mode)
    case("Resize", floats(1, 1, 5, 4), np.array([1, 1, 0.6, 2.5], "f"), opset=10, mode=mode)
    case("Resize", floats(1, 1, 5, 4), None, None, longs(1, 1, 1, 7), mode=mode, coordinate_transformation_mode="pytorch_half_pixel")
case("Softmax", floats(2, 3, 4), opset=11)
case("Pad", floats(2, 5), opset=9, pads=[1, -1, 0, 2], value=1.5)
case("Slice", floats(4, 5), longs(-1, 1), longs(-(2**63), 2**63 - 1), longs(1, 0), longs(-2, 2))
case("Slice", floats(4, 5), longs(-9), longs(-(2**63)), longs(1), longs(-1))
case("Div", longs(-7, 7, 2**60 + 1), longs(2, -2, 1))
case("Pow", ints(2, 3, 40), np.array([3, 0.5, 2], "f"))
case("TopK", np.array([[1, 2, 2, 1, 2, 0] * 20], "f"), longs(70), outputs="y,at")
case("GlobalLpPool", floats(1, 2, 3, 4), p=3)
case("ScatterND", floats(3, 4), longs([-1, 1], [0, -2]), floats(2))
case("RoiAlign", floats(2, 2, 8, 9), np.array([[-2, 1, 5.5, 7], [3, 3, 12, 4]], "f"), longs(1, 0), output_height=2, output_width=3)
write(cases)
