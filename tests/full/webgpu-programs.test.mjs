import { testInPage } from "../support/webgpu.mjs";

testInPage("random programs agree with the reference", "programs");
testInPage("random programs agree with the reference, in the kernels for hardware", "programs", { asHardware: true });
