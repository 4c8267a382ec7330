// Writes docs/api.md from the source. With `--check`, fails if the page is not what it would write.
import { existsSync, readFileSync } from "node:fs";
import ts from "typescript";
import { build } from "../lib/build.mjs";
import { fail, inRoot, writeFile } from "../lib/steps.mjs";
import { findDeclarations } from "./declarations.mjs";

const PAGE = "docs/api.md";
const INTRODUCTION = `# API reference

Everything that \`margay\` exports. \`node scripts/generate/reference.mjs\` writes this page from the source.

- An op's parameters may also be given by name in a last options object: \`x.sum({ dim: 1, keepdim: true })\`.
- An op that gives one tensor also takes \`{ out }\`. One marked _factory_ takes \`{ requiresGrad, device, name }\` instead.
- _method_ marks a function that is also a method of its first argument, and _in place_ one that has a form ending in \`_\`.
- Where a parameter is a \`Tensor\`, plain numbers and arrays will do. \`Sizes\` may also be passed one by one.
`;

const oneLine = (text) =>
  text
    .replace(/\/\*[\s\S]*?\*\//g, "")
    .replace(/\s+/g, " ")
    .replace(/([([<]) /g, "$1")
    .replace(/[,;]? ([)\]])/g, "$1")
    .replace(/[,;] }/g, " }")
    .replace(/([=:]) \|/g, "$1")
    .trim();
const code = (text) => (text.includes("`") ? `\`\` ${text} \`\`` : `\`${text}\``);
/** A doc comment up to its first example, on one line. */
const prose = (text = "") => text.split("```")[0].replace(/\s+/g, " ").trim();
const byName = (a, b) => (a.name < b.name ? -1 : Number(a.name > b.name));

function bullet(signatures, doc, notes = []) {
  const parts = [prose(doc), notes.length > 0 ? `(${notes.join("; ")})` : ""].filter(Boolean);
  return `- ${signatures.map(code).join(", ")}${parts.length > 0 ? `<br>${parts.join(" ")}` : ""}`;
}

/** An op's entry as a function, or with `skip` of 1 as a method. */
function opEntry(op, prefix = "", skip = 0) {
  const show = ({ name, type, optional, fallback, isRest }) =>
    `${isRest ? "..." : ""}${name}${optional && !fallback ? "?" : ""}: ${type}${fallback ? ` = ${fallback}` : ""}`;
  const signatures = op.overloads.map(({ parameters, result, generics }) =>
    oneLine(`${prefix}${op.name}${generics}(${parameters.slice(skip).map(show).join(", ")}): ${result}`),
  );
  const marks = { method: op.isMethod && skip === 0, "in place": op.inPlace, factory: op.isFactory };
  const notes = Object.keys(marks).flatMap((mark) => (marks[mark] ? `_${mark}_` : []));
  if (op.aliases.length > 0) notes.push(`also ${op.aliases.map(code).join(", ")}`);
  return { name: op.name, text: bullet(signatures, op.doc, notes) };
}

const commented = (node) => (ts.isVariableDeclaration(node) ? node.parent.parent : node);
const docOf = (node) => ts.getTextOfJSDocComment(commented(node).jsDoc?.at(-1)?.comment);
const isHidden = (node) =>
  ts.getJSDocTags(node).some(({ tagName }) => tagName.text === "internal") ||
  (ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier) !== 0 ||
  /^[#_]/.test(node.name?.getText() ?? "");

/** A declaration without its body or its initial value. */
function headOf(node) {
  const end = node.body?.pos ?? node.members?.pos ?? (node.type && node.initializer ? node.type.end : node.end);
  return oneLine(node.getSourceFile().text.slice(node.getStart(), end))
    .replace(/\b(export|declare|override|function) /g, "")
    .replace(/\s*[;{]$/, "")
    .replace(/^get (\w+)\(\)/, "$1");
}

/** One bullet for a function's declarations: its overloads, if it has any. */
function functionBullet(nodes) {
  const overloads = nodes.filter((node) => node.body === undefined);
  const shown = (overloads.length > 0 ? overloads : nodes).filter((node) => !isHidden(node));
  return shown.length === 0 ? [] : [bullet(shown.map(headOf), shown.map(docOf).find(Boolean))];
}

function memberBullets({ members }) {
  const groups = new Map();
  for (const member of members) {
    // Statics that are only declared are ops, and a setter is told of by its getter.
    if (ts.isSetAccessor(member) || ts.isClassStaticBlockDeclaration(member) || /TensorStatics/.test(member.getText()))
      continue;
    const key = `${ts.getCombinedModifierFlags(member) & ts.ModifierFlags.Static} ${member.name?.getText()}`;
    if (member.name?.getText() !== "name" || !member.initializer) groups.set(key, [...(groups.get(key) ?? []), member]);
  }
  return [...groups.values()].flatMap(functionBullet);
}

class Reference {
  constructor() {
    const { config } = ts.readConfigFile(inRoot("tsconfig.json"), ts.sys.readFile);
    const { options } = ts.parseJsonConfigFileContent(config, ts.sys, inRoot());
    const entry = inRoot("pkg-template/index.ts");
    const program = ts.createProgram([entry], { ...options, types: [] });
    this.checker = program.getTypeChecker();
    this.ops = findDeclarations();
    /** The first path under which each thing was described. */
    this.described = new Map();
    this.sections = [];
    const module = this.checker.getSymbolAtLocation(program.getSourceFile(entry));
    this.addNamespace("", this.checker.getExportsOfModule(module));
  }

  /** What a name stands for, through imports and shorthand properties. */
  resolve(symbol) {
    const node = symbol.valueDeclaration;
    if (node && ts.isShorthandPropertyAssignment(node))
      return this.resolve(this.checker.getShorthandAssignmentValueSymbol(node));
    return symbol.flags & ts.SymbolFlags.Alias ? this.checker.getAliasedSymbol(symbol) : symbol;
  }

  /** The contents of a module, or of a constant object that serves as one. */
  contentsOf(symbol) {
    const node = symbol.valueDeclaration;
    if (node && ts.isSourceFile(node)) return this.checker.getExportsOfModule(symbol);
    const isObject = node && ts.isVariableDeclaration(node) && node.initializer?.getText().startsWith("{");
    return isObject ? this.checker.getTypeOfSymbol(symbol).getProperties() : undefined;
  }

  /** Which list an export goes in, and its text there. */
  describe(name, symbol) {
    const nodes = symbol.declarations;
    const node = nodes.find(ts.isClassDeclaration) ?? nodes[0];
    if (ts.isClassDeclaration(node)) {
      const parent = node.heritageClauses?.map(
        (clause) => `It ${oneLine(clause.getText()).replace(/ (.*)/, " `$1`")}.`,
      );
      const summary = [prose(docOf(node)), ...(parent ?? [])].filter(Boolean).join(" ");
      return ["Classes", [`#### ${name}`, summary, memberBullets(node).join("\n")].filter(Boolean).join("\n\n")];
    }
    if (ts.isInterfaceDeclaration(node)) {
      const members = memberBullets(node).map((line) => `  ${line}`);
      return ["Types", [bullet([headOf(node)], docOf(node)), ...members].join("\n")];
    }
    if (ts.isTypeAliasDeclaration(node)) return ["Types", bullet([headOf(node)], docOf(node))];
    if (!ts.isVariableDeclaration(node)) return ["Functions", functionBullet(nodes).join("\n")];
    const type = this.checker.typeToString(
      this.checker.getTypeOfSymbol(symbol),
      undefined,
      ts.TypeFormatFlags.NoTruncation,
    );
    return ["Values", bullet([`${name}: ${type}`], docOf(node))];
  }

  addNamespace(path, exports) {
    const ops = this.ops.filter(({ namespaces }) => namespaces.includes(path || "root"));
    const lists = { Functions: ops.map((op) => opEntry(op)), Classes: [], Values: [], Types: [] };
    const section = { title: path || "margay", lists };
    this.sections.push(section);
    if (path === "") this.addTensorOps();
    const [inner, repeated] = [[], []];
    for (const exported of exports.toSorted(byName)) {
      const [name, symbol] = [exported.name, this.resolve(exported)];
      if (symbol.declarations[0].getSourceFile().fileName.endsWith("generated/ops.ts")) continue;
      const full = path === "" ? name : `${path}.${name}`;
      const contents = this.contentsOf(symbol);
      if (this.described.has(symbol)) repeated.push(`${code(name)} is ${code(this.described.get(symbol))}`);
      else if (contents !== undefined) inner.push([full, contents]);
      else {
        const [list, text] = this.describe(name, symbol);
        lists[list].push({ name, text });
      }
      if (!this.described.has(symbol)) this.described.set(symbol, full);
    }
    if (repeated.length > 0) section.note = `${repeated.join(", ")}.`;
    for (const [full, contents] of inner) this.addNamespace(full, contents);
  }

  addTensorOps() {
    const methods = this.ops.filter(({ isMethod, namespaces }) => isMethod && namespaces.length === 0);
    const statics = this.ops.filter(({ isStatic }) => isStatic);
    this.sections.push({
      title: "More of Tensor",
      note: "The ops that are methods alone, and the statics. The fields are with [the class](#tensor).",
      lists: {
        Methods: methods.map((op) => opEntry(op, "t.", 1)),
        Statics: statics.map((op) => opEntry(op, "Tensor.")),
      },
    });
  }

  toString() {
    const anchor = (title) => title.toLowerCase().replaceAll(".", "").replaceAll(" ", "-");
    const contents = this.sections.map(({ title }) => `[${title}](#${anchor(title)})`).join(" · ");
    const sections = this.sections.flatMap(({ title, note, lists }) => [
      `## ${title}`,
      ...(note ? [note] : []),
      ...Object.entries(lists).flatMap(([heading, entries]) => {
        const texts = entries.toSorted(byName).map(({ text }) => text);
        return texts.length === 0 ? [] : [`### ${heading}`, texts.join(heading === "Classes" ? "\n\n" : "\n")];
      }),
    ]);
    return `${INTRODUCTION}\n${[contents, ...sections].join("\n\n")}\n`;
  }
}

// The op table's part of the source is generated.
if (!existsSync(inRoot("pkg-template/generated/ops.ts"))) await build({ quick: true });
const page = String(new Reference());
if (!process.argv.includes("--check")) writeFile(PAGE, page);
else if (!existsSync(inRoot(PAGE)) || readFileSync(inRoot(PAGE), "utf8") !== page)
  fail(`${PAGE} is stale; run node scripts/generate/reference.mjs`);
