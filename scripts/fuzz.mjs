// `npm run fuzz`: long runs of the targets in `tests/fuzz`, one after another.
import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { fuzz, TARGETS } from "../tests/fuzz/lib/runner.mjs";
import { build } from "./lib/build.mjs";
import { fail } from "./lib/steps.mjs";

const USAGE = `npm run fuzz -- [target...] [options]
  targets        ${TARGETS.join(", ")}; all by default
  --seed N       a random one by default
  --cases N      how many cases of each target; or
  --seconds S    how much CPU time for each. With neither, each target's own budget
  --from N       the first case's number
  --keep-going   report each kind of finding once, and go on
  --verbose      print each case before it runs
  --no-build     use dist as it is`;

const NUMBERS = ["seed", "cases", "seconds", "from"];
const options = Object.fromEntries([
  ...NUMBERS.map((name) => [name, { type: "string" }]),
  ...["keep-going", "verbose", "no-build"].map((name) => [name, { type: "boolean" }]),
]);

function parse() {
  try {
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    return fail(`${error.message}\n${USAGE}`);
  }
}

const { values, positionals } = parse();
const numbers = NUMBERS.filter((name) => name in values).map((name) => [name, Number(values[name])]);
const isCount = ([, value]) => Number.isSafeInteger(value) && value >= 0;
if (!positionals.every((name) => TARGETS.includes(name)) || !numbers.every(isCount)) fail(USAGE);
if (!values["no-build"]) await build();

const job = {
  seed: randomInt(2 ** 31),
  ...Object.fromEntries(numbers),
  keepGoing: values["keep-going"],
  verbose: values.verbose,
  print: (text) => process.stderr.write(text),
};
for (const name of positionals.length > 0 ? positionals : TARGETS) {
  const { findings, report } = await fuzz(name, job);
  console.log(report);
  if (findings > 0) process.exitCode = 1;
}
