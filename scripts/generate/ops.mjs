// Writes the public forms of every declared op: functions by namespace, methods, in-place methods, statics and types.
import { rmSync } from "node:fs";
import { inRoot, writeFile } from "../lib/steps.mjs";
import { findDeclarations, findPublicTypes } from "./declarations.mjs";

const HEADER = "// Generated from the functions that are tagged as ops. Do not edit.\n";
const PURE = "/* @__PURE__ */";
/** The types that `ops/checks.ts` knows. */
const CHECKED =
  /^(Tensor|Operand|Indices|Tensor\[\]|Scalar|number|number\[\]|Int|Ints|Sizes|Dims|boolean|string|Device|DType|"[^",:|]*")$/;

/** A type as `ops/checks.ts` takes it. An op checks for itself what is not known there. */
function checkOf(type, aliases) {
  if (type.includes("=>")) return "function";
  const parts = type
    .replaceAll("readonly ", "")
    .split(" | ")
    .filter((part) => part !== "undefined" && part !== "null");
  const checks = parts.map((part) =>
    CHECKED.test(part) ? part : aliases.get(part) ? checkOf(aliases.get(part), aliases) : "unchecked",
  );
  return checks.includes("unchecked") ? "unchecked" : checks.join("|");
}

/** Where a list may also be passed item by item: `Sizes`, or `Tensors` of `types.ts`. */
const spreadAt = ({ parameters }) => parameters.findIndex(({ type }) => /^(Sizes|Tensors)\b/.test(type));
const isVariadic = ({ parameters }) => parameters.some(({ isRest }) => isRest);
const returnsTensor = ({ result }) => result === "Tensor";
const extraOf = (op) =>
  op.isFactory ? "creation" : op.overloads.some(returnsTensor) && !op.name.endsWith("_") ? "out" : "none";

/**
 * What a user may pass for a parameter, which is more than the op gets. Where overloads take a tensor or a dim in one
 * place, as `max` does, a number means the dim.
 */
function acceptedType({ type, optional }, at, checked) {
  const takesData = at > 0 && /^(Tensor|Operand|Indices)$/.test(type) && !/\b(Int|Dims)\b/.test(checked?.type);
  const widened = { "readonly Tensor[]": `Tensor | ${type}`, Ints: "Dims" };
  const base = takesData ? "TensorLike" : (widened[type] ?? type);
  return `${base.includes("=>") ? `(${base})` : base}${optional ? " | null" : ""}`;
}

/** The interface of each op's keyword options, by name, so that editors and compiler errors show a name. */
const optionTypes = new Map();

function optionsType(op, fields, extra) {
  const body = `${extra === "creation" ? "extends CreationOptions " : ""}{ ${fields.join("; ")} }`;
  for (let count = 1; ; count++) {
    const name = `${op.name[0].toUpperCase()}${op.name.slice(1)}Keywords${count === 1 ? "" : count}`;
    if (!optionTypes.has(name)) optionTypes.set(name, body);
    if (optionTypes.get(name) === body) return name;
  }
}

/** A form's parameter lists: by position, item by item, and with keyword options. `skip` is 1 for a method. */
function parameterLists(op, form, extra, skip) {
  const parameters = form.parameters
    .map((parameter, at) => ({ ...parameter, type: acceptedType(parameter, at, op.signature.parameters[at]) }))
    .slice(skip);
  const show = ({ name, type, optional, isRest }) =>
    `${isRest ? "..." : ""}${/^(var|new|default|in)$/.test(name) ? `${name}_` : name}${optional ? "?" : ""}: ${type}`;
  const lists = [parameters.map(show)];
  // The first argument goes by name only where it is optional.
  const named = parameters.slice(form.parameters[0]?.optional && skip === 0 ? 0 : 1 - skip);
  const fields = [
    // An interface cannot see the op's type parameter, so there a type takes its default.
    ...named.map(({ name, type }) => `${name}?: ${type.replace("<Name>", "")} | undefined`),
    ...(op.isRandom ? ["generator?: Generator | undefined"] : []),
    ...(extra === "out" && returnsTensor(form) ? ["out?: Tensor"] : []),
  ];
  if (isVariadic(form) || (fields.length === 0 && extra !== "creation" && spreadAt(form) < skip)) return lists;
  const options = fields.length === 0 && extra === "creation" ? "CreationOptions" : optionsType(op, fields, extra);
  const spread = spreadAt(form) - skip;
  if (spread >= 0) {
    const item = form.parameters[spread + skip].type.startsWith("Sizes") ? "number" : "Tensor";
    const rest = `...${parameters[spread].name}: ${item}[] | [...${item}[], ${options}]`;
    lists.push([...parameters.slice(0, spread).map(show), rest]);
  }
  // The options may stand in for any named parameter, so only the first of those can still be required.
  const firstOptional = parameters.length - named.length + (named[0]?.optional === false ? 1 : 0);
  const loose = parameters.map((parameter, at) =>
    named.includes(parameter)
      ? { ...parameter, type: `${parameter.type} | ${options}`, optional: at >= firstOptional }
      : parameter,
  );
  return [...lists, [...loose.map(show), `options?: ${options}`]];
}

const docComment = (doc, indent) => `${indent}/** ${doc.replaceAll("\n", `\n${indent} * `)} */\n`;

/** The members that declare an op under a name; with an empty name, its call signatures. */
function members(op, name, { skip = 0, extra = extraOf(op), doc = op.doc } = {}) {
  const signatures = op.overloads.flatMap((form) =>
    parameterLists(op, form, extra, skip).map((list) => `${form.generics}(${list.join(", ")}): ${form.result}`),
  );
  return signatures.map((signature, at) => `${at === 0 ? docComment(doc, "  ") : ""}  ${name}${signature};\n`).join("");
}

function refuseDuplicates(ops) {
  const seen = new Map();
  for (const op of ops) {
    const names = [op.name, ...op.aliases];
    const places = [...op.namespaces, ...(op.isMethod ? ["methods"] : []), ...(op.isStatic ? ["statics"] : [])];
    const keys = [
      ...places.flatMap((place) => names.map((name) => `${name} in ${place}`)),
      ...(op.inPlace ? names.map((name) => `${name}_ in methods`) : []),
    ];
    for (const key of keys) {
      if (seen.has(key)) throw new Error(`${key} is declared in both ${seen.get(key)} and ${op.file}`);
      seen.set(key, op.file);
    }
  }
}

const fromGenerated = (file) => file.replace("pkg-template", "..").replace(/\.ts$/, ".js");

export function generateOps() {
  const [ops, aliases] = [findDeclarations(), findPublicTypes()];
  refuseDuplicates(ops);
  const files = [...new Set(ops.flatMap(({ file, isDeferred }) => (isDeferred ? [] : file)))];
  const [definitions, methods, statics, namespaces] = [[], [], [], new Map()];
  for (const op of ops) {
    const names = [op.name, ...op.aliases];
    const quoted = (suffix) => names.map((name) => `"${name}${suffix}"`).join(", ");
    const spread = spreadAt(op.signature);
    const signature = op.signature.parameters.map(
      ({ name, optional, type }, at) =>
        `${at === spread ? "..." : ""}${name}${optional ? "?" : ""}:${checkOf(type, aliases)}`,
    );
    let implementation = op.isDeferred
      ? `${PURE} deferred("${op.implementation}")`
      : `source${files.indexOf(op.file)}.${op.implementation}`;
    if (op.isRandom) {
      implementation = `${PURE} takingGenerator(${implementation}, ${signature.length})`;
      signature.push("generator?:Generator");
    }
    let chain = `new Op("${op.name}", ${implementation}, ${JSON.stringify(signature.join())}, "${extraOf(op)}")`;
    if (op.isMethod) {
      chain = isVariadic(op.signature)
        ? `asVariadicMethod(${implementation}, ${quoted("")})`
        : `${chain}.asMethod(${quoted("")})`;
      methods.push(...names.map((name) => members(op, name, { skip: 1 })));
    }
    if (op.inPlace) {
      chain += `.asInPlaceMethod(${op.inPlace.primitive ? `source0.table.${op.inPlace.primitive}` : "undefined"}, ${quoted("_")})`;
      methods.push(
        ...names.map((name) => members(op, `${name}_`, { skip: 1, extra: "none", doc: `\`${name}\` in place.` })),
      );
    }
    if (op.isStatic) {
      chain += ".asStatic()";
      statics.push(members(op, op.name));
    }
    if (op.namespaces.length === 0) {
      definitions.push(`${chain};\n`);
      continue;
    }
    const binding = `${op.namespaces[0].replaceAll(".", "_")}_${op.name}`;
    // An op that is not installed on `Tensor` can be left out of a bundle that does not use it.
    const isInstalled = op.isMethod || op.inPlace || op.isStatic;
    const value = isInstalled ? `${chain}.asFunction()` : `${PURE} (${PURE} ${chain}).asFunction()`;
    definitions.push(
      `${docComment(op.doc, "")}export const ${binding} = ${value} as unknown as {\n${members(op, "")}};\n`,
    );
    for (const place of op.namespaces)
      namespaces.set(place, [...(namespaces.get(place) ?? []), ...names.map((name) => `${binding} as ${name}`)]);
  }

  const interfaces = [...optionTypes].map(([name, members]) => `export interface ${name} ${members}\n`);
  const body = `${interfaces.join("")}\n${definitions.join("")}\nexport interface TensorMethods {\n${methods.join("")}}\n\nexport interface TensorStatics {\n${statics.join("")}}\n`;
  const code = body.replace(/\/\*\*[\s\S]*?\*\/|new Op\(.*\)/g, "");
  const types = [...aliases.keys(), "DType", "Generator", "NumberArray", "TypedArray", "UntypedStorage"].filter(
    (name) => new RegExp(`\\b${name}\\b`).test(code),
  );
  const imports = files.map((file, at) => `import * as source${at} from "${fromGenerated(file)}";\n`);
  writeFile(
    "pkg-template/generated/ops.ts",
    `${HEADER}import { Op } from "../api/publish.js";\nimport { asVariadicMethod } from "../api/variadic.js";\nimport { deferred } from "../ops/deferred.js";\nimport { takingGenerator } from "../ops/stream.js";\nimport type { Tensor } from "../tensor/tensor.js";\nimport type { ${types.join(", ")} } from "../types.js";\n${imports.join("")}\n${body}`,
  );
  const bodies = ops
    .filter(({ isDeferred }) => isDeferred)
    .map((op) => `export { ${op.implementation} } from "${fromGenerated(op.file)}";\n`);
  writeFile("pkg-template/generated/deferred.ts", HEADER + bodies.join(""));
  rmSync(inRoot("pkg-template/generated/namespaces"), { recursive: true, force: true });
  for (const [place, exports] of namespaces) {
    writeFile(
      `pkg-template/generated/namespaces/${place}.ts`,
      `${HEADER}export {\n${exports.map((entry) => `  ${entry},\n`).join("")}} from "../ops.js";\n`,
    );
  }
}
