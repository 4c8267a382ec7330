// What training on WebGPU needs beside its kernels.
import { testInNode } from "../support/dawn.mjs";
import { testInPage } from "../support/webgpu.mjs";

testInNode("saving from the GPU in Node", "saving");
testInPage("saving from the GPU in a page", "saving");
testInNode("optimisers, layers and loaders agree with the CPU", "training");
testInNode("sparse tensors, integer products and quantised rows agree with the CPU", "sparse");
testInNode("mixed precision in Node", "mixed");
testInPage("mixed precision in a page, in the kernels for hardware", "mixed", { asHardware: true });
