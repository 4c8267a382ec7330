// The messages of onnx.proto, with only the fields that margay reads. An absent field is `undefined`, as is an empty list.
import type { Range } from "./contents.js";

export interface ModelProto {
  producer?: string;
  graph?: GraphProto;
  opsets?: OpsetProto[];
  functions?: FunctionProto[];
}

export interface OpsetProto {
  domain?: string;
  version?: number;
}

export interface GraphProto {
  nodes?: NodeProto[];
  initializers?: TensorProto[];
  sparseInitializers?: Range[];
  inputs?: ValueInfoProto[];
  outputs?: ValueInfoProto[];
}

export interface FunctionProto {
  name?: string;
  domain?: string;
  overload?: string;
  inputs?: string[];
  outputs?: string[];
  nodes?: NodeProto[];
  opsets?: OpsetProto[];
  /** The attributes that have a default. */
  attributes?: AttributeProto[];
}

export interface NodeProto {
  name?: string;
  type?: string;
  domain?: string;
  overload?: string;
  inputs?: string[];
  outputs?: string[];
  attributes?: AttributeProto[];
}

export interface AttributeProto {
  name?: string;
  /** In a function's body, the caller's attribute that stands in for this one. */
  reference?: string;
  type?: number;
  float?: number;
  int?: bigint;
  text?: string;
  tensor?: TensorProto;
  graph?: GraphProto;
  floats?: number[];
  ints?: bigint[];
  texts?: string[];
}

export interface TensorProto {
  name?: string;
  dims?: number[];
  type?: number;
  /** Little-endian elements. `float_data` and `double_data` have the same bytes as `raw_data`. */
  raw?: Range[];
  /** `int32_data`, `int64_data` or `uint64_data`: a varint for each element, or for each byte of packed ones. */
  varints?: Range[];
  external?: { key?: string; value?: string }[];
  location?: number;
}

export interface ValueInfoProto {
  name?: string;
  type?: TypeProto;
}

export interface TypeProto {
  tensor?: { type?: number; shape?: { dims?: { size?: number; name?: string }[] } };
  sequence?: { type?: TypeProto };
  optional?: { type?: TypeProto };
}

/** How a field is read. A range is only noted, so that a tensor's elements can be read into place later. */
export type Encoding = "number" | "bigint" | "float" | "text" | "range";

/** For each field number: the field's name, its encoding or the name of its message, and whether it repeats. */
export type Schema = Readonly<Record<number, readonly [name: string, type: string, repeats?: true]>>;

export const SCHEMAS: Readonly<Record<string, Schema>> = {
  Model: {
    2: ["producer", "text"],
    7: ["graph", "Graph"],
    8: ["opsets", "Opset", true],
    25: ["functions", "Function", true],
  },
  Opset: { 1: ["domain", "text"], 2: ["version", "number"] },
  Graph: {
    1: ["nodes", "Node", true],
    5: ["initializers", "Tensor", true],
    11: ["inputs", "ValueInfo", true],
    12: ["outputs", "ValueInfo", true],
    15: ["sparseInitializers", "range", true],
  },
  Function: {
    1: ["name", "text"],
    4: ["inputs", "text", true],
    5: ["outputs", "text", true],
    7: ["nodes", "Node", true],
    9: ["opsets", "Opset", true],
    10: ["domain", "text"],
    11: ["attributes", "Attribute", true],
    13: ["overload", "text"],
  },
  Node: {
    1: ["inputs", "text", true],
    2: ["outputs", "text", true],
    3: ["name", "text"],
    4: ["type", "text"],
    5: ["attributes", "Attribute", true],
    7: ["domain", "text"],
    8: ["overload", "text"],
  },
  Attribute: {
    1: ["name", "text"],
    2: ["float", "float"],
    3: ["int", "bigint"],
    4: ["text", "text"],
    5: ["tensor", "Tensor"],
    6: ["graph", "Graph"],
    7: ["floats", "float", true],
    8: ["ints", "bigint", true],
    9: ["texts", "text", true],
    20: ["type", "number"],
    21: ["reference", "text"],
  },
  Tensor: {
    1: ["dims", "number", true],
    2: ["type", "number"],
    4: ["raw", "range", true],
    5: ["varints", "range", true],
    7: ["varints", "range", true],
    8: ["name", "text"],
    9: ["raw", "range", true],
    10: ["raw", "range", true],
    11: ["varints", "range", true],
    13: ["external", "Entry", true],
    14: ["location", "number"],
  },
  Entry: { 1: ["key", "text"], 2: ["value", "text"] },
  ValueInfo: { 1: ["name", "text"], 2: ["type", "Type"] },
  Type: { 1: ["tensor", "TensorType"], 4: ["sequence", "Wrapper"], 9: ["optional", "Wrapper"] },
  Wrapper: { 1: ["type", "Type"] },
  TensorType: { 1: ["type", "number"], 2: ["shape", "Shape"] },
  Shape: { 1: ["dims", "Dim", true] },
  Dim: { 1: ["size", "number"], 2: ["name", "text"] },
};
