// Reads the op and dtype tables out of the compiled core, and writes their TypeScript side.
import { readFileSync } from "node:fs";
import { TABLES_FILE } from "../lib/build-wasm.mjs";
import { inRoot, writeFile } from "../lib/steps.mjs";

const HEADER = "// Generated from the tables in `src/ops` and `src/dtype`. Do not edit.\n";
const TYPES = {
  int: "Int",
  "int?": "Int | undefined",
  float: "number",
  bool: "boolean",
  ints: "Ints",
  dtype: "DType",
  "dtype?": "DType | undefined",
};

/** Other names that PyTorch has for the pointwise ops that are public as they stand. */
const ALIASES = {
  abs: "absolute",
  acos: "arccos",
  acosh: "arccosh",
  asin: "arcsin",
  asinh: "arcsinh",
  atan: "arctan",
  atan2: "arctan2",
  atanh: "arctanh",
  ge: "greaterEqual",
  gt: "greater",
  le: "lessEqual",
  lt: "less",
  mul: "multiply",
  ne: "notEqual",
  neg: "negative",
  trunc: "fix",
};

const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

function readTables() {
  const tables = JSON.parse(readFileSync(inRoot(TABLES_FILE), "utf8"));
  const ops = tables.ops.map((op, id) => ({
    ...op,
    id,
    doc: op.doc.trim(),
    inputs: op.inputs
      .split(",")
      .map((text) => text.trim())
      .filter(Boolean)
      .map((text) => ({
        name: camelCase(text.replace(/^mut |\s*\?$/g, "")),
        written: text.startsWith("mut "),
        optional: text.endsWith("?"),
      })),
    attributes: op.attributes.map(([name, text]) => {
      const kind = text in TYPES ? text : text.split("|").filter(Boolean);
      return { name: camelCase(name), kind, type: TYPES[text] ?? kind.map((choice) => `"${choice}"`).join(" | ") };
    }),
  }));
  return { ops, dtypes: tables.dtypes, codes: tables.codes };
}

const attributeParameters = (op) => op.attributes.map(({ name, type }) => `${name}: ${type}`);
const writtenCount = (op) => op.inputs.filter(({ written }) => written).length;
const kindsOf = (op) => JSON.stringify(op.attributes.map(({ kind }) => kind));

function tableRow(op) {
  const rest = op.attributes.length + writtenCount(op) > 0 ? `, ${writtenCount(op)}, ${kindsOf(op)}` : "";
  return `  ${op.name}: new Primitive<readonly [${attributeParameters(op).join(", ")}]>(${op.id}, "${op.name}", "${op.family}"${rest}),`;
}

/** The function that composites and derivatives call. A public pointwise op is tagged for `ops.mjs` like any other. */
function primitiveFunction(op) {
  if (writtenCount(op) > 1) return "";
  const inputType = ({ optional, written }) =>
    op.family === "view" || written ? "Tensor" : optional ? "Operand | undefined" : "Operand";
  const parameters = [...op.inputs.map((input) => `${input.name}: ${inputType(input)}`), ...attributeParameters(op)];
  const [inputs, attributes] = [op.inputs, op.attributes].map((list) => list.map(({ name }) => name).join(", "));
  const call =
    op.family === "view"
      ? `callView(table.${op.name}, ${inputs}, [${attributes}])`
      : `${op.results > 1 ? "callMany" : "call"}(table.${op.name}, [${inputs}]${attributes || op.results > 1 ? `, [${attributes}]` : ""})`;
  const isPublic = op.exposure !== "internal" && op.exposure !== "core";
  const tags = isPublic
    ? [`@op ${op.exposure}`, `@inplace ${op.name}`, ...(ALIASES[op.name] ? [`@alias ${ALIASES[op.name]}`] : [])]
    : [];
  return `/**\n${[op.doc, ...tags].map((line) => ` * ${line}\n`).join("")} */
export function ${op.name}(${parameters.join(", ")}): Tensor${op.results > 1 ? "[]" : ""} {\n  return ${call};\n}\n`;
}

/** An op as a method of `margay/core`'s class. Optional inputs come last, so that they can be left out. */
function coreMethod(op) {
  const [, ...inputs] = op.inputs;
  const parameters = [
    ...inputs.filter(({ optional }) => !optional).map(({ name }) => `${name}: Tensor | number`),
    ...attributeParameters(op),
    ...inputs.filter(({ optional }) => optional).map(({ name }) => `${name}?: Tensor`),
  ];
  return `  /** ${op.doc} */\n  ${op.name}(${parameters.join(", ")}): ${op.results === 0 ? "void" : op.results === 1 ? "Tensor" : "Tensor[]"};`;
}

export function generatePrimitives() {
  const { ops, dtypes: real, codes } = readTables();
  // The core knows nothing of these two: see `pkg-template/complex/lower.ts`.
  const dtypes = [...real, ...[64, 128].map((bits) => ({ name: `complex${bits}`, bits, kind: "complex", block: 1 }))];
  const rows = dtypes.map(({ name, bits, kind, block }) => `  ["${name}", ${bits}, "${kind}", ${block}],`);
  writeFile(
    "pkg-template/generated/dtypes.ts",
    `${HEADER}export type DType = ${dtypes.map(({ name }) => `"${name}"`).join(" | ")};

/** @internal The name, the bits in storage, the kind and the block size of each dtype, by id. */
export const DTYPES: readonly [DType, number, "bool" | "int" | "uint" | "float" | "complex", number][] = [\n${rows.join("\n")}\n];\n`,
  );
  writeFile(
    "pkg-template/generated/file-codes.ts",
    `${HEADER}/** What each file format calls the dtypes that it has. */
export const FILE_CODES: Record<"npy" | "safetensors", Partial<Record<string, string>>> = ${JSON.stringify(codes)};\n`,
  );
  writeFile(
    "pkg-template/generated/table.ts",
    `${HEADER}import { Primitive } from "../runtime/primitive.js";
import type { DType, Int, Ints } from "../types.js";

export const table = {\n${ops.map(tableRow).join("\n")}\n};\n`,
  );
  writeFile(
    "pkg-template/generated/primitives.ts",
    `${HEADER}import { call, callMany, callView } from "../autograd/call.js";
import type { Tensor } from "../tensor/tensor.js";
import type { DType, Int, Ints, Operand } from "../types.js";
import { table } from "./table.js";

export { table };

${ops.map(primitiveFunction).join("\n")}`,
  );
  const exposed = ops.filter(({ exposure }) => exposure !== "internal");
  const coreRow = (op) =>
    `  [${op.id}, "${op.name}", ${op.inputs.filter(({ optional }) => !optional).length}, ${op.inputs.length}, ${kindsOf(op)}],`;
  writeFile(
    "pkg-template/generated/core-ops.ts",
    `${HEADER}import type { Kind } from "../runtime/primitive.js";
import type { DType, Int, Ints } from "../types.js";
import type { Tensor } from "./margay.js";

export interface CoreMethods {\n${exposed.map(coreMethod).join("\n")}\n}

/** @internal Each op's id, name, required inputs, inputs in all, and attributes. */
export const CORE_OPS: readonly [number, string, number, number, Kind[]][] = [\n${exposed.map(coreRow).join("\n")}\n];\n`,
  );
}
