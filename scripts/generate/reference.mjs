// Writes docs/api.md from the source. With `--check`, fails if the page is not what it would write.
import { existsSync } from "node:fs";
import ts from "typescript";
import { byName, entryPoints, oneLine, publish } from "../lib/api.mjs";
import { build } from "../lib/build.mjs";
import { inRoot } from "../lib/steps.mjs";
import { findDeclarations } from "./declarations.mjs";

const sourceOf = (entry) => inRoot(`pkg-template/${entry.source}.ts`);
const INTRODUCTION = `# API reference

Everything that \`margay\` and its other entry points export. \`npm run lint -- --fix\` writes this page from the source, and [the exact types](api-report.txt) from the build.

- The parameters of an op or a layer may also be given by name in a last options object: \`x.sum({ dim: 1, keepdim: true })\`.
- An op that gives one tensor also takes \`{ out }\`. One marked _factory_ takes \`{ requiresGrad, device, name }\` instead. One marked _random_ takes \`{ generator }\`.
- _method_ marks a function that is also a method of its first argument, and _in place_ one that has a form ending in \`_\`.
- Where a parameter is a \`Tensor\`, plain numbers and arrays will do. \`Indices\` is a tensor of any integer dtype, or of bools where the op takes a mask.
- \`Int\` is a whole number, and \`Ints\` and \`Sizes\` are lists of them. \`Sizes\` and \`Tensors\` may also be passed one by one. \`HostObject<"Name">\` is an instance of the host's class of that name.
`;

function loadProgram() {
  const { config } = ts.readConfigFile(inRoot("tsconfig.json"), ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, ts.sys, inRoot());
  return ts.createProgram(entryPoints.map(sourceOf), { ...options, types: [] });
}

// The op table's part of the source is generated.
if (!existsSync(inRoot("pkg-template/generated/ops.ts"))) await build({ quick: true });
const program = loadProgram();
const checker = program.getTypeChecker();

function code(text) {
  const fence = text.includes("`") ? "``" : "`";
  return /^`|`$/.test(text) ? `${fence} ${text} ${fence}` : fence + text + fence;
}
/** A doc comment up to its first example, on one line. */
const prose = (text = "") => text.split("```")[0].replace(/\s+/g, " ").trim();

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
  const marks = {
    method: op.isMethod && skip === 0,
    "in place": op.inPlace,
    factory: op.isFactory,
    random: op.isRandom,
  };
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

/** The parameters that a signature of `api/arguments.ts` declares, from an expression that has its text as a type. */
function spelledOut(expression) {
  const { value } = checker.getTypeAtLocation(expression);
  return value?.replaceAll(":", ": ").replace(/[=|]/g, " $& ").replaceAll("unchecked", "Dims") ?? "...";
}

const typeOf = (node) =>
  checker.typeToString(checker.getTypeAtLocation(node), undefined, ts.TypeFormatFlags.NoTruncation);

/** A declaration without its body or its initial value. */
function headOf(node) {
  const end = node.body?.pos ?? node.members?.pos ?? (node.initializer ? (node.type ?? node.name).end : node.end);
  const text =
    node.getSourceFile().text.slice(node.getStart(), end) + (node.initializer && !node.type ? `: ${typeOf(node)}` : "");
  const signature = node.parameters?.at(-1)?.type?.typeArguments?.[0];
  return oneLine(text.replace(/\.\.\.\w+: Arguments<.*>/, () => spelledOut(signature)))
    .replace(/\b(export|declare|override|function) (?=[\w[])/g, "")
    .replace(/\s*[;{]$/, "")
    .replace(/^get (\w+)\(\)/, "$1");
}

/** One bullet for a function's declarations: its overloads, if it has any. */
function functionBullet(nodes) {
  const overloads = nodes.filter((node) => node.body === undefined);
  const shown = (overloads.length > 0 ? overloads : nodes).filter((node) => !isHidden(node));
  return shown.length === 0 ? [] : [bullet(shown.map(headOf), shown.map(docOf).find(Boolean))];
}

/** The members of some classes or interfaces, of which the earlier override the later. */
function memberBullets(owners) {
  const groups = new Map();
  for (const member of owners.flatMap(({ members }) => members)) {
    // A setter is told of by its getter, the statics that are only declared are ops, and an error's name is its class's.
    if (ts.isSetAccessor(member) || ts.isClassStaticBlockDeclaration(member)) continue;
    if (/^(declare static .*TensorStatics|(override )?name = )/.test(member.getText())) continue;
    const key = `${ts.getCombinedModifierFlags(member) & ts.ModifierFlags.Static} ${member.name?.getText()}`;
    const group = groups.get(key) ?? [];
    if (group.every(({ parent }) => parent === member.parent)) groups.set(key, [...group, member]);
  }
  return [...groups.values()].flatMap(functionBullet);
}

/** The methods of a type that are declared in files under a path. */
function methodBullets(type, path) {
  const isThere = (node) => node.getSourceFile().fileName.includes(path) && !node.getText().includes("this: never");
  const methods = type
    .getProperties()
    .map(({ name, declarations = [] }) => ({ name, nodes: declarations.filter(isThere) }));
  return methods.sort(byName).flatMap(({ nodes }) => functionBullet(nodes));
}

/** What a name stands for, through imports and shorthand properties. */
function resolve(symbol) {
  const node = symbol.valueDeclaration;
  if (node && ts.isShorthandPropertyAssignment(node)) return resolve(checker.getShorthandAssignmentValueSymbol(node));
  return symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
}

/** The contents of a module, or of a constant object that serves as one. */
function contentsOf(symbol) {
  const node = symbol.valueDeclaration;
  if (node && ts.isSourceFile(node)) return checker.getExportsOfModule(symbol);
  const isObject = node && ts.isVariableDeclaration(node) && !node.type && node.initializer?.properties !== undefined;
  return isObject ? checker.getTypeOfSymbol(symbol).getProperties() : undefined;
}

/** A namespace with its exports other than ops, then the namespaces inside it. */
function namespacesFrom(path, contents) {
  const entries = contents.map((exported) => ({ name: exported.name, symbol: resolve(exported) })).sort(byName);
  const isOp = ({ symbol }) => symbol.declarations[0].getSourceFile().fileName.endsWith("generated/ops.ts");
  const inner = entries.filter(({ symbol }) => contentsOf(symbol) !== undefined);
  return [
    { path, entries: entries.filter((entry) => !inner.includes(entry) && !isOp(entry)) },
    ...inner.flatMap(({ name, symbol }) => namespacesFrom(path === "" ? name : `${path}.${name}`, contentsOf(symbol))),
  ];
}

const baseOf = (node) =>
  node.heritageClauses?.find(({ token }) => token === ts.SyntaxKind.ExtendsKeyword)?.types[0].expression;

class Reference {
  constructor() {
    this.ops = findDeclarations();
    const namespaces = entryPoints.flatMap((entry, at) => {
      const module = checker.getSymbolAtLocation(program.getSourceFile(sourceOf(entry)));
      return namespacesFrom(at === 0 ? "" : entry.name, contentsOf(module));
    });
    /** Where each export is described: in the last namespace that has it. */
    this.homes = new Map(namespaces.flatMap(({ path, entries }) => entries.map(({ symbol }) => [symbol, path])));
    const [root, ...others] = namespaces.map((namespace) => this.sectionOf(namespace));
    this.sections = [root, this.tensorSection(), ...others];
  }

  /** A class has the members of its bases that are not exported. */
  classText(name, node) {
    // An interface of the same name declares the members that are installed from another file.
    const owners = [node, ...checker.getSymbolAtLocation(node.name).declarations.filter(ts.isInterfaceDeclaration)];
    let [base, lineage, wrapped] = [baseOf(node), "", []];
    while (base !== undefined && lineage === "") {
      const symbol = !ts.isCallExpression(base) && resolve(checker.getSymbolAtLocation(base));
      if (symbol?.name === "Base") {
        // The tensor of `margay/catniff`, whose methods are gathered in a type.
        lineage = "It extends margay's `Tensor`, and has these members in place of that one's.";
        wrapped = methodBullets(checker.getTypeAtLocation(node), "/catniff/methods/");
      } else if (!symbol) {
        // A layer that `nn/layers/wrap.ts` makes of a function.
        const [body, signature] = base.arguments;
        const op = body.getText().replace(/^F\./, "nn.functional.");
        lineage = /^[\w.]+$/.test(op) ? `A \`Module\` that calls ${code(op)}.` : "It extends `Module`.";
        wrapped = [bullet([`constructor(${spelledOut(signature)})`])];
      } else if (this.homes.has(symbol) || !ts.isClassDeclaration(symbol.valueDeclaration)) {
        lineage = `It extends ${code(symbol.name)}.`;
      } else {
        owners.push(symbol.valueDeclaration);
        base = baseOf(symbol.valueDeclaration);
      }
    }
    const summary = `${prose(owners.map(docOf).find(Boolean))} ${lineage}`.trim();
    return [`#### ${name}`, summary, [...wrapped, ...memberBullets(owners)].join("\n")].filter(Boolean).join("\n\n");
  }

  /** Which list an export goes in, and its text there. */
  describe(name, symbol) {
    const nodes = symbol.declarations;
    const node = nodes.find(ts.isClassDeclaration) ?? nodes[0];
    if (node.getSourceFile().fileName.endsWith("core/index.ts")) {
      const members = methodBullets(checker.getDeclaredTypeOfSymbol(symbol), "/generated/");
      const made = memberBullets(checker.getDeclaredTypeOfSymbol(symbol).symbol.declarations);
      return [
        "Classes",
        [`#### ${name}`, prose(docOf(node)), [...new Set([...made, ...members])].join("\n")].join("\n\n"),
      ];
    }
    if (ts.isClassDeclaration(node)) return ["Classes", this.classText(name, node)];
    if (ts.isInterfaceDeclaration(node) || ts.isTypeAliasDeclaration(node)) {
      const members = node.members ? memberBullets([node]).map((line) => `  ${line}`) : [];
      return ["Types", [bullet([headOf(node)], docOf(node)), ...members].join("\n")];
    }
    if (!ts.isVariableDeclaration(node)) return ["Functions", functionBullet(nodes).join("\n")];
    return ["Values", bullet([`${name}: ${typeOf(node)}`], docOf(node))];
  }

  sectionOf({ path, entries }) {
    const ops = this.ops.filter(({ namespaces }) => namespaces.includes(path || "root"));
    const lists = { Functions: ops.map((op) => opEntry(op)), Classes: [], Values: [], Types: [] };
    const borrowed = new Map();
    for (const { name, symbol } of entries) {
      const home = this.homes.get(symbol);
      if (home === path) {
        const [list, text] = this.describe(name, symbol);
        lists[list].push({ name, text });
      } else {
        borrowed.set(home, [...(borrowed.get(home) ?? []), code(name)]);
      }
    }
    const notes = [...borrowed].map(([home, names]) => `Also here, from ${code(home)}: ${names.join(", ")}.`);
    // An entry point starts with a comment that says what it is.
    const entry = entryPoints.find(({ name }) => name === path);
    if (entry) notes.unshift(program.getSourceFile(sourceOf(entry)).text.match(/^\/\/ (.*)/)[1]);
    return { title: path || "margay", note: notes.join("\n\n"), lists };
  }

  tensorSection() {
    const methods = this.ops.filter(({ isMethod, namespaces }) => isMethod && namespaces.length === 0);
    const statics = this.ops.filter(({ isStatic }) => isStatic);
    return {
      title: "More of Tensor",
      note: "The ops that are methods alone, and the statics. The fields are with [the class](#tensor).",
      lists: {
        Methods: methods.map((op) => opEntry(op, "t.", 1)),
        Statics: statics.map((op) => opEntry(op, "Tensor.")),
      },
    };
  }

  toString() {
    const anchor = (title) => title.toLowerCase().replace(/[./]/g, "").replaceAll(" ", "-");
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

publish("docs/api.md", String(new Reference()));
