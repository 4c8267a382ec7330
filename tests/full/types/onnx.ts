import * as m from "margay";
import { loadOnnx, type OnnxModel, type ValueInfo } from "margay/onnx";

export async function use(bytes: Uint8Array): Promise<m.Tensor> {
  const model: OnnxModel = await loadOnnx(bytes, { device: "cpu", externalData: { "model.data": bytes } });
  const [input]: readonly ValueInfo[] = model.inputs;
  const module: m.nn.Module = model.requiresGrad_();
  module.parameters();
  // @ts-expect-error The inputs go by name.
  model.forward(m.ones([1]));
  const { parts } = model.forward<{ parts: m.Tensor[] }>({ [input.name]: [m.ones([1])], optional: null });
  return model.forward({ x: parts[0] }).y;
}
