// A target that fails in each way that the runner has to notice.
export const budgets = { quick: { cases: 5 } };
export const hangSeconds = 0.3;

export function run(_, { index }) {
  if (index === 1) throw new Error("planted");
  if (index === 2) process.exit(0);
  while (index === 3);
}
