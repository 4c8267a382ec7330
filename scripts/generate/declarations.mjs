// Finds the op declarations: exported functions whose doc comment has an `@op` tag. `docs/architecture.md` lists the tags.
import { readFileSync } from "node:fs";
import ts from "typescript";
import { filesUnder, inRoot } from "../lib/steps.mjs";

/** The namespaces whose ops are not methods, which are also the folders of `margay/linalg`. */
const SEPARATE = ["linalg", "fft", "special"];

const parse = (file) => ts.createSourceFile(file, readFileSync(inRoot(file), "utf8"), ts.ScriptTarget.Latest, true);

/** A parameter's declared type, or that of its default value. */
function typeOf({ type, initializer }) {
  if (type) return type.getText().replace(/\s+/g, " ").replace(/^\| /, "");
  if (ts.isStringLiteral(initializer)) return "string";
  return /^(true|false)$/.test(initializer.getText()) ? "boolean" : "number";
}

const signatureOf = (node) => ({
  parameters: node.parameters.map((parameter) => ({
    // A trailing `_` frees a name that is a keyword, or that the body needs for something else.
    name: parameter.name.getText().replace(/_$/, ""),
    type: typeOf(parameter),
    optional: Boolean(parameter.questionToken || parameter.initializer),
    fallback: parameter.initializer?.getText(),
    isRest: Boolean(parameter.dotDotDotToken),
  })),
  generics: node.typeParameters ? `<${node.typeParameters.map((parameter) => parameter.getText()).join(", ")}>` : "",
  result: node.type.getText(),
});

function declarationsIn(file) {
  const functions = parse(file).statements.filter(ts.isFunctionDeclaration);
  return functions.flatMap((node) => {
    const comment = node.jsDoc?.at(-1);
    const tags = Object.fromEntries(
      (comment?.tags ?? []).map((tag) => [
        tag.tagName.text,
        tag.getText().replace(/\*/g, " ").trim().split(/\s+/).slice(1),
      ]),
    );
    if (!tags.op) return [];
    const forms = functions.filter((other) => other.name.text === node.name.text).map(signatureOf);
    const places = tags.op.length > 0 ? tags.op : ["root"];
    const takesTensor = /^(Tensor|Operand|Indices)$/.test(forms.at(-1).parameters[0]?.type);
    const isSeparate = places.every((place) => SEPARATE.includes(place));
    return {
      file,
      /** Whether its code is in `margay/linalg`, and only its declaration in the main entry. */
      isDeferred: SEPARATE.includes(file.split("/")[1]),
      implementation: node.name.text,
      name: tags.name?.[0] ?? node.name.text,
      aliases: tags.alias ?? [],
      doc: ts.getTextOfJSDocComment(comment.comment) ?? "",
      /** `root`, or the path of a namespace. */
      namespaces: places.filter((place) => place !== "method" && place !== "Tensor"),
      isStatic: places.includes("Tensor"),
      isMethod: places.includes("method") || (takesTensor && !tags.nomethod && !isSeparate && !tags.factory),
      isRandom: Boolean(tags.random),
      isFactory: Boolean(tags.factory),
      /** Whether there is an in-place method, and the primitive that does it without a temporary. */
      inPlace: tags.inplace && { primitive: tags.inplace[0] },
      /** What the arguments are checked against. */
      signature: forms.at(-1),
      /** What users see. */
      overloads: forms.length > 1 ? forms.slice(0, -1) : forms,
    };
  });
}

export function findDeclarations() {
  const sources = filesUnder("pkg-template").filter((file) => file.endsWith(".ts") && !file.includes("/generated/"));
  const tagged = sources.filter((file) => readFileSync(inRoot(file), "utf8").includes(" * @op"));
  return ["pkg-template/generated/primitives.ts", ...tagged].flatMap(declarationsIn);
}

/** The types that a signature may name, each with its definition if it is an alias. */
export function findPublicTypes() {
  const named = parse("pkg-template/types.ts").statements.filter(
    (node) => ts.isTypeAliasDeclaration(node) || ts.isInterfaceDeclaration(node),
  );
  return new Map(named.map((node) => [node.name.text, node.type?.getText().replace(/\s+/g, " ").replace(/^\| /, "")]));
}
