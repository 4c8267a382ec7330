// `npm run build [-- --quick]`. A quick build is for editing: it is not optimised in full, and has no types.
import { build } from "./lib/build.mjs";

await build({ quick: process.argv.includes("--quick") });
