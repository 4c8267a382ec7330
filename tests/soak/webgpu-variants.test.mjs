// Each variant of the GPU's hot kernels, on many odd shapes and on every conformance case that reaches it.
import { testVariants } from "../support/variants/index.mjs";

testVariants({ checks: 12, cases: 10_000 });
