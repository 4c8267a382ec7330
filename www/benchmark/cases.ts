// What the benchmark times.
import type * as margay from "margay";

export type Size = "small" | "medium" | "large";

interface Case {
  title: string;
  sizes: Record<Size, number>;
  describe(n: number): string;
  /** How much one run does. */
  work(n: number): [count: number, unit: string];
  /** Makes the inputs, and gives the work. It takes margay, so that the page can list the cases without loading it. */
  prepare(m: typeof margay, n: number): () => margay.Tensor;
}

export const CASES: Case[] = [
  {
    title: "Matrix product",
    sizes: { small: 128, medium: 512, large: 2048 },
    describe: (n) => `${n} × ${n} by ${n} × ${n}`,
    work: (n) => [2 * n ** 3, "operations"],
    prepare(m, n) {
      const [a, b] = [m.randn([n, n]), m.randn([n, n])];
      return () => a.matmul(b);
    },
  },
  {
    title: "Convolution",
    sizes: { small: 16, medium: 64, large: 192 },
    describe: (n) => `3 × 3, on [4, 32, ${n}, ${n}]`,
    work: (n) => [2 * 4 * 32 * 32 * 9 * n * n, "operations"],
    prepare(m, n) {
      const [images, filters] = [m.randn([4, 32, n, n]), m.randn([32, 32, 3, 3])];
      return () => m.nn.functional.conv2d(images, filters, { padding: 1 });
    },
  },
  {
    title: "Attention",
    sizes: { small: 64, medium: 256, large: 1024 },
    describe: (n) => `8 heads of 64, ${n} tokens`,
    work: (n) => [4 * 8 * 64 * n * n, "operations"],
    prepare(m, n) {
      const [query, key, value] = [0, 1, 2].map(() => m.randn([1, 8, n, 64]));
      return () => m.nn.functional.scaledDotProductAttention(query, key, value);
    },
  },
  {
    title: "Softmax",
    sizes: { small: 64, medium: 1024, large: 8192 },
    describe: (n) => `${n} rows of 1024`,
    work: (n) => [1024 * n, "elements"],
    prepare(m, n) {
      const x = m.randn([n, 1024]);
      return () => x.softmax(1);
    },
  },
  {
    title: "Five pointwise ops, fused",
    sizes: { small: 64, medium: 1024, large: 8192 },
    describe: (n) => `jit, ${n} × 1024 elements`,
    work: (n) => [1024 * n, "elements"],
    prepare(m, n) {
      const x = m.randn([n, 1024]);
      const chain = m.jit((t: margay.Tensor) => t.mul(0.5).add(1).tanh().mul(t).relu());
      return () => chain(x);
    },
  },
  {
    title: "Forward and backward",
    sizes: { small: 16, medium: 256, large: 2048 },
    describe: (n) => `784–256–10 network, batch of ${n}`,
    work: (n) => [n, "samples"],
    prepare(m, n) {
      const model = new m.nn.Sequential(new m.nn.Linear(784, 256), new m.nn.ReLU(), new m.nn.Linear(256, 10));
      const [x, labels] = [m.randn([n, 784]), m.randint(10, [n])];
      const loss = () => m.nn.functional.crossEntropy(model.forward(x), labels);
      return () => m.autograd.grad(loss(), [...model.parameters()])[0];
    },
  },
];
