// `margay.autograd`
export * from "../generated/namespaces/autograd.js";
export { type Checked, type GradcheckOptions, gradcheck, gradgradcheck } from "./gradcheck.js";
