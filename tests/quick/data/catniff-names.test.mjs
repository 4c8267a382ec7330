// `margay` itself has catniff's tensor methods and creation statics by name, with PyTorch's meanings.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Tensor } from "margay";

const STATICS = `zeros ones full rand randn uniform normal randint randperm zerosLike onesLike fullLike randLike randnLike
  randintLike arange linspace eye`;
const METHODS = `add sub subtract mul multiply div divide pow remainder atan2 arctan2 maximum minimum copysign logaddexp lerp
  eq equal ne notEqual gt greater ge greaterEqual lt less le lessEqual logicalAnd logicalOr logicalXor logicalNot
  bitwiseAnd bitwiseOr bitwiseXor bitwiseLeftShift bitwiseRightShift bitwiseNot neg negative abs absolute sign reciprocal
  square sqrt rsqrt exp exp2 expm1 log log2 log10 log1p erf erfc erfinv sin cos tan asin arcsin acos arccos atan arctan
  sinh cosh tanh asinh arcsinh acosh arccosh atanh arctanh deg2rad rad2deg round floor ceil trunc fix frac relu relu6
  leakyRelu elu celu selu sigmoid hardsigmoid hardtanh softplus softsign silu swish hardswish mish gelu clip clamp where
  maskedFill triu tril sum prod mean max min var std all any argmax argmin softmax softmin logSoftmax logsumexp sort topk
  multinomial view reshape flatten transpose swapaxes swapdims t permute squeeze unsqueeze expand unfold slice chunk index
  indexWithArray cat stack pad isContiguous contiguous dot mv mm bmm matmul tensordot linear conv2d layerNorm rmsNorm
  instanceNorm groupNorm scaledDotProductAttention dropout sequential val detach clone cast replace to to_ toString
  backward`;
const FIELDS = "value shape strides offset numel dtype device requiresGrad grad gradFn";

const lacking = (names, has) => names.split(/\s+/).filter((name) => !has(name));

test("every static, method and field is there", () => {
  const x = new Tensor([1]);
  assert.deepEqual(
    lacking(STATICS, (name) => typeof Tensor[name] === "function"),
    [],
  );
  assert.deepEqual(
    lacking(METHODS, (name) => typeof x[name] === "function"),
    [],
  );
  assert.deepEqual(
    lacking(FIELDS, (name) => name in x),
    [],
  );
});
