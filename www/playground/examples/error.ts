import { randn } from "margay";

const batch = randn([32, 784]);
const weight = randn([128, 784]);

// The shapes do not fit. Try weight.t().
const hidden = batch.matmul(weight);
console.log(hidden.shape);
