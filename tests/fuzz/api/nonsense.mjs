// Arguments that PyTorch refuses whatever the others are, so that a call that takes one gives nonsense.

const some = (test) => (value) => [value].flat().some((item) => typeof item === "number" && test(item));

/** The function, the parameter, and a test of the bad values. */
const RULES = [
  [/./, /^(start|end)?dim(ension|s|\d)?$/i, some((dim) => Math.abs(dim) > 65), /tile|tensordot|[.#]m(ax|in)$/],
  [/conv|pool|F?unctional\.(un)?fold/i, /^(stride|dilation|kernelSize|groups)$/, some((size) => size < 1)],
  [/conv|pool|fold/i, /^(padding|outputPadding|outputSize)$/, some((size) => size < 0)],
  [/cosineSimilarity/, /^eps$/, some((eps) => !(eps >= 0))],
  [/dropout/i, /^p$/, some((p) => !(p >= 0 && p <= 1))],
];

const WHOLE = ["Int", "Ints", "Dims"];

/** Names the first argument that has to be refused. */
export function nonsenseIn(label, parameters, values) {
  for (const [at, { name, types }] of parameters.entries()) {
    const value = values[at];
    const isWhole = types.length > 0 && types.every((type) => WHOLE.includes(type));
    if (isWhole && some((item) => !Number.isInteger(item))(value)) return `a ${name} that is not whole`;
    const breaks = ([op, parameter, isBad, but]) =>
      parameter.test(name) && op.test(label) && !but?.test(label) && isBad(value);
    if (RULES.some(breaks)) return `a senseless ${name}`;
    // Numbers that come one by one, and options, move the arguments after them.
    if (types.includes("Ints") && !Array.isArray(value)) break;
  }
  return undefined;
}
