// From a source to a model: parse, build the graph, rewrite it, and then read each weight that it still uses.
import * as m from "../index.js";
import { loading, SOURCE_OPTIONS, type SourceOptions } from "../models/files/source.js";
import { checkOptions, isRecord, rule, TEXT } from "../models/options.js";
import { faultIn } from "./file/contents.js";
import { Folder, isData } from "./file/folder.js";
import { parseModel } from "./file/parse.js";
import { TensorReader } from "./file/tensors.js";
import { buildGraph } from "./graph/build.js";
import { fuse } from "./graph/fuse.js";
import { nodesIn } from "./graph/graph.js";
import { rewriteQuantized } from "./graph/quantized.js";
import { simplify } from "./graph/simplify.js";
import { OnnxModel } from "./model.js";
import { loadLinalg } from "./operators/host.js";
import { Folds } from "./run/folds.js";
import { planOf } from "./run/plan.js";
import { infoOf } from "./signature.js";
import { readWeights } from "./weights.js";

/** A path, a URL, the file's bytes, a `Blob`, or a file on the Hugging Face hub, as `"owner/repo/path/file.onnx"`. */
export type OnnxSource = string | URL | Blob | m.Bytes;

export interface OnnxOptions extends SourceOptions {
  /** Where the weights go; the default device. */
  device?: m.Device | undefined;
  /** Files of external data, by the names that the model gives them. A model from bytes or a `Blob` has no other way to them. */
  externalData?: Readonly<Record<string, Blob | m.Bytes>> | undefined;
}

const OPTIONS = {
  ...SOURCE_OPTIONS,
  device: TEXT,
  externalData: rule(
    "an object of bytes or Blobs by name",
    (value) => isRecord(value) && Object.values(value).every(isData),
  ),
};

async function read(folder: Folder, { device, signal }: OnnxOptions): Promise<OnnxModel> {
  const refuse = (cause: string): never => {
    throw faultIn(folder.model, cause);
  };
  const proto = await parseModel(folder.model).catch(async (error) => {
    await folder.evict();
    throw error;
  });
  const [graph, initializers] = buildGraph(proto, new TensorReader(folder, signal), refuse);
  const free = new Set(graph.inputs.map(({ name }) => name));
  const inputs = (proto.graph?.inputs ?? [])
    .filter(({ name = "" }) => free.delete(name))
    .map((input) => infoOf(input, refuse));
  const outputs = (proto.graph?.outputs ?? []).map((output) => infoOf(output, refuse));

  await simplify(graph);
  await rewriteQuantized(graph, refuse);
  fuse(graph);
  if (nodesIn(graph).some(({ operator }) => operator.needsLinalg)) await loadLinalg();
  const plan = planOf(graph);
  const folds = new Folds(plan);

  const placement = m.empty([0], device === undefined ? {} : { device });
  const order = new Map(initializers.map(({ name }, at) => [name, at]));
  const wanted = plan.values
    .filter(({ isWeight }) => isWeight)
    .sort((a, b) => (order.get(a.name) ?? 0) - (order.get(b.name) ?? 0));
  const weights = await readWeights(wanted, { graph, folded: folds.sources, device: placement.device, signal });
  // The model must not hold on to the file's bytes.
  for (const value of plan.values) value.stored = undefined;
  return new OnnxModel({ plan, folds, producer: proto.producer ?? "", inputs, outputs, weights, placement });
}

/**
 * Reads an ONNX model as a module of margay's own ops, so that it runs on either device, under `jit`, and with gradients.
 *
 * @throws {FileError} If the file cannot be read or is corrupt, or has operators, attributes or types that margay does
 * not follow. The message lists them all.
 */
export function loadOnnx(source: OnnxSource, options: OnnxOptions = {}): Promise<OnnxModel> {
  return loading("loadOnnx", async () => {
    checkOptions("loadOnnx", options, OPTIONS);
    options.signal?.throwIfAborted();
    return Folder.with(source, options, options.externalData ?? {}, (folder) => read(folder, options));
  });
}
