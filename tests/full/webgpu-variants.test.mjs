// Each variant of the GPU's hot kernels, briefly. `tests/soak` gives each every check and every case that reaches it.
import { testVariants } from "../support/variants/index.mjs";

testVariants({ checks: 1, cases: 1 });
