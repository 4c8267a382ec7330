import { testTargets } from "../fuzz/lib/tier.mjs";

testTargets("soak", 2);
