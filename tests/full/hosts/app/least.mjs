import { tensor } from "margay";

const dot = tensor([1, 2]).matmul(tensor([3, 4]));
console.log(JSON.stringify(dot.item()));
