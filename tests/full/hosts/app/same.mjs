export { Tensor } from "margay";
