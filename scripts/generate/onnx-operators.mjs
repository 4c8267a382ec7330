// Writes the list of operators in `docs/onnx.md` from their table. With `--check`, fails if the list is stale.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { publish } from "../lib/api.mjs";
import { inRoot } from "../lib/steps.mjs";

const outfile = inRoot("target/onnx-operators.mjs");
const builtMargay = {
  name: "built-margay",
  setup: (plugin) => plugin.onResolve({ filter: /^(\.\.\/)+index\.js$/ }, () => ({ path: "margay", external: true })),
};
const entryPoints = [inRoot("pkg-template/onnx/operators/index.ts")];
await build({ entryPoints, outfile, bundle: true, format: "esm", plugins: [builtMargay] });
const { FAMILIES } = await import(pathToFileURL(outfile));

function lineOf([family, table]) {
  const names = Object.keys(table).sort();
  const listed = (own) => own.map((name) => `\`${name.replace("com.microsoft.", "")}\``).join(", ");
  const [standard, microsoft] = [false, true].map((wanted) =>
    names.filter((name) => name.startsWith("com.") === wanted),
  );
  const more = microsoft.length > 0 ? ` From \`com.microsoft\`: ${listed(microsoft)}.` : "";
  return `- **${family[0].toUpperCase()}${family.slice(1)}:** ${listed(standard)}.${more}\n`;
}

const page = readFileSync(inRoot("docs/onnx.md"), "utf8");
const list = Object.entries(FAMILIES).map(lineOf).join("");
publish(
  "docs/onnx.md",
  page.replace(/(<!-- Generated[^>]*>\n\n)(- .*\n)*/, (_, mark) => mark + list),
);
