// The demo page. It uses the built package as any page would.
import { info, manualSeed, nn, Optim, tensor } from "margay";

const element = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;

function train(): string {
  manualSeed(0);
  const inputs = tensor([
    [0, 0],
    [0, 1],
    [1, 0],
    [1, 1],
  ]);
  const targets = tensor([[0], [1], [1], [0]]);
  const model = new nn.Sequential(new nn.Linear(2, 8), new nn.Tanh(), new nn.Linear(8, 1), new nn.Sigmoid());
  const optimizer = new Optim.Adam(model.parameters(), { lr: 0.05 });
  const [steps, start] = [500, performance.now()];
  for (let step = 0; step < steps; step++) {
    optimizer.zeroGrad();
    nn.functional.mseLoss(model.forward(inputs), targets).backward();
    optimizer.step();
  }
  const outputs = model.forward(inputs);
  const rows = [0, 1, 2, 3].map(
    (row) => `${inputs.get(row, 0)} xor ${inputs.get(row, 1)} = ${outputs.get(row, 0).toFixed(2)}`,
  );
  return [...rows, `${steps} steps in ${Math.round(performance.now() - start)} ms`].join("\n");
}

const { version, device, simd } = info();
element("device").textContent = `Version ${version}, on the ${device} with ${simd}.`;
element("train").addEventListener("click", () => {
  element("result").textContent = train();
});
