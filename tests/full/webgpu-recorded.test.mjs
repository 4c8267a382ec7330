import { testInNode } from "../support/dawn.mjs";

testInNode("distributions and composite ops on WebGPU", "recorded");
