// Writes docs/api-report.txt: all that a user can reach, from the built declarations, so that any change to it shows
// in a diff. It fails where those and the built modules disagree; with `--check`, also if the report is stale.
import { readFileSync } from "node:fs";
import ts from "typescript";
import { byName, entryPoints, oneLine, publish } from "../lib/api.mjs";
import { fail, inRoot } from "../lib/steps.mjs";

const HEADER = `# margay's public API, from its built declarations. \`npm run lint -- --fix\` writes this file.
# A line that changes or goes is a promise that is broken.
# "+ { … }" lists an op's keyword options, with a type only where no parameter of that name gives it.
`;

const typesOf = (entry) => inRoot(`dist/types/${entry.source}.d.ts`);
const program = ts.createProgram(entryPoints.map(typesOf), {
  module: ts.ModuleKind.NodeNext,
  target: ts.ScriptTarget.ESNext,
  types: [],
});
const checker = program.getTypeChecker();
const resolve = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
const isOurs = (symbol) => symbol.declarations?.some((node) => node.getSourceFile().fileName.includes("/dist/types/"));
const isPrivate = (node) =>
  node.name?.getText() === "#private" || (ts.getCombinedModifierFlags(node) & ts.ModifierFlags.Private) !== 0;
const KEYWORDS = /\b[A-Z]\w*Keywords\d*\b/g;

/** The name under which each declaration has been listed, and the declarations that the listed ones mention. */
const [listed, mentioned, problems] = [new Map(), new Set(), []];

function noteMentions(node) {
  const name =
    node.typeName ?? node.exprName ?? node.qualifier ?? (ts.isExpressionWithTypeArguments(node) && node.expression);
  const symbol = name && checker.getSymbolAtLocation(name);
  if (symbol && !(symbol.flags & ts.SymbolFlags.TypeParameter) && symbol.name.match(KEYWORDS) === null)
    mentioned.add(resolve(symbol));
  ts.forEachChild(node, noteMentions);
}

/** A declaration up to its members, without what tells only where it lies. */
function textOf(node) {
  ts.forEachChild(node, (child) => void (node.members?.includes(child) || noteMentions(child)));
  const text = node.getSourceFile().text.slice(node.getStart(), node.members?.pos ?? node.end);
  return oneLine(text).replace(/\b(export|declare) | ?[;{]$/g, "");
}

/** An op has an overload that takes its keyword options in any place. Those options say all that it adds. */
function signatureOf(node, earlier) {
  const last = node.parameters?.at(-1);
  if (last?.type?.getText().match(KEYWORDS) === null || last?.name.getText() !== "options")
    return textOf(node).replace(KEYWORDS, "Keywords");
  const fields = checker.getTypeAtLocation(last.type).getProperties();
  const shown = fields.map(({ name, declarations }) => {
    const type = textOf(declarations[0].type).replace(" | undefined", "");
    return earlier.some((text) => text.replaceAll("?:", ":").includes(`${name}: ${type}`)) ? name : `${name}: ${type}`;
  });
  return `+ { ${shown.join(", ")} }`;
}

/** Members by name, each with its overloads in their order. */
function memberLines(members) {
  const groups = new Map();
  for (const member of members.filter((member) => !isPrivate(member))) {
    const isStatic = ts.getCombinedModifierFlags(member) & ts.ModifierFlags.Static;
    const name = `${isStatic ? "~" : ""}${member.name?.getText() ?? ""}`;
    const texts = groups.get(name) ?? [];
    const text = signatureOf(member, texts);
    groups.set(name, text.startsWith("+") ? [...texts.slice(0, -1), `${texts.at(-1)} ${text}`] : [...texts, text]);
  }
  return [...groups.keys()].sort().flatMap((name) => groups.get(name));
}

const indented = (lines) => lines.map((line) => `  ${line}`);

function declarationLines(name, symbol) {
  const { declarations } = symbol;
  const renamed = (text) => text.replace(new RegExp(`\\b${symbol.name}\\b`), name);
  const literal = declarations.find(ts.isVariableDeclaration)?.type;
  if (literal?.members?.every(ts.isCallSignatureDeclaration))
    return memberLines(literal.members).map((line) => `function ${name}${line}`);
  if (literal?.members) return [`const ${name}`, ...indented(memberLines(literal.members))];
  const heads = declarations.map((node) => `${ts.isVariableDeclaration(node) ? "const " : ""}${renamed(textOf(node))}`);
  const telling = heads.filter((head) => heads.length === 1 || head !== `interface ${name}`);
  return [...new Set(telling), ...indented(memberLines(declarations.flatMap(({ members }) => members ?? [])))];
}

/** The keys that an object has or inherits from our classes. Those that start with `_` are not for users. */
function keysOf(object) {
  const keys = [];
  for (let at = object; !/^(Object|Function|Error|EventTarget)$/.test(builtIn(at)); at = Object.getPrototypeOf(at))
    keys.push(...Object.getOwnPropertyNames(at));
  // A tensor has an undefined `then`, so that `await` does not reach the trap for misspelt names.
  return keys.filter((key) => !/^(_|(constructor|prototype|length|name|then)$)/.test(key));
}

const builtIn = (object) =>
  [Object, Function, Error, EventTarget].find((Class) => object === Class || object === Class.prototype)?.name ?? "";

/** Notes a class's methods and statics that only its declaration or only the module has. */
function compareClass(path, symbol, Class) {
  for (const [type, object, joint] of [
    [checker.getDeclaredTypeOfSymbol(symbol), Class.prototype, "#"],
    [checker.getTypeOfSymbol(symbol), Class, "."],
  ]) {
    const isMissing = ({ name, flags, declarations }) =>
      flags & ts.SymbolFlags.Method &&
      !(flags & ts.SymbolFlags.Optional || name.startsWith("__@") || name in object) &&
      !(ts.getCombinedModifierFlags(declarations[0]) & ts.ModifierFlags.Abstract);
    for (const { name } of type.getProperties().filter(isOurs).filter(isMissing))
      problems.push(`${path}${joint}${name} is only declared`);
    for (const key of keysOf(object).filter((key) => type.getProperty(key) === undefined))
      problems.push(`${path}${joint}${key} is not declared, so its name must start with _`);
  }
}

/** The sections of a module and of the namespaces in it, whose built form is `values`. */
function sectionsOf(path, module, values) {
  const exports = checker.getExportsOfModule(module).map((alias) => ({ name: alias.name, symbol: resolve(alias) }));
  const [lines, inner] = [[], []];
  for (const key of Object.keys(values))
    if (!exports.some(({ name }) => name === key)) problems.push(`${path}.${key} is not declared`);
  for (const { name, symbol } of exports.sort(byName)) {
    const [value, place] = [values[name], `${path}.${name}`];
    const isValue = checker.getTypeOfSymbol(module).getProperty(name) !== undefined;
    if (isValue && value === undefined) problems.push(`${place} is only declared`);
    if (listed.has(symbol)) {
      lines.push(`${name} = ${listed.get(symbol)}`);
      continue;
    }
    listed.set(symbol, place);
    if (symbol.flags & ts.SymbolFlags.ValueModule) inner.push([place, symbol, value]);
    else
      lines.push(
        ...declarationLines(name, symbol).map((line, at) =>
          at === 0 && !isValue ? line.replace(/^(abstract )?class/, "type-only $&") : line,
        ),
      );
    if (symbol.flags & ts.SymbolFlags.Class && value !== undefined) compareClass(place, symbol, value);
  }
  return [[`[${path}]`, ...lines].join("\n"), ...inner.flatMap((namespace) => sectionsOf(...namespace))];
}

// All are loaded first, as `margay/distributed` adds methods to `Tensor`.
const modules = await Promise.all(entryPoints.map(({ name }) => import(name)));
const sections = entryPoints.flatMap((entry, at) =>
  sectionsOf(entry.name, checker.getSymbolAtLocation(program.getSourceFile(typesOf(entry))), modules[at]),
);
const unexported = [];
for (const symbol of mentioned)
  if (isOurs(symbol) && !listed.has(symbol) && !(symbol.flags & ts.SymbolFlags.FunctionScopedVariable))
    unexported.push([symbol.name, ...declarationLines(symbol.name, symbol)].join("\n"));
sections.push(
  [
    "[not exported, but part of a type above]",
    ...[...new Set(unexported)].sort().map((text) => text.replace(/.*\n/, "")),
  ].join("\n"),
);

const { exports } = JSON.parse(readFileSync(inRoot("package.json"), "utf8"));
publish(
  "docs/api-report.txt",
  `${HEADER}\n${[["[entry points]", ...Object.keys(exports)].join("\n"), ...sections].join("\n\n")}\n`,
);
if (problems.length > 0) fail(problems.join("\n"));
