// Seeded random functions whose closed-over state, lengths and reads change from call to call. It runs in a page too.

function randomFrom(seed) {
  let state = seed * 7919 + 1;
  return (count) => {
    state = (state * 48271) % 2147483647;
    return state % count;
  };
}

const WIDTH = 4;

/** Each takes a `[rows, WIDTH]` tensor and the state, and gives such a tensor. */
const STATEMENTS = [
  (_, x, state) => x.mul(state.scale),
  (_, x, state) => x.add(state.count % 3).tanh(),
  (_, x, state) => x.add(state.table.at(state.position)),
  (_, x, state) => x.sub(state.table.at(state.position)).mul(state.table.at(0)),
  (_, x, state) => x.add(state.table.at(`:${state.position + 1}`).mean(0)),
  (_, x, state) => x.sub(x.at(state.position % x.length)),
  (_, x, state) => x.softmax(state.count % 2),
  (_, x, state) => state.layer.forward(x),
  (_, x, state) => x.add(state.shift),
  (m, x, state) => x.add(m.tensor(state.array)),
  (m, x, state) => x.add(m.arange(state.count, state.count + WIDTH).remainder(state.position + 2)),
  (m, x, state) => x.add(state.table.indexSelect(0, m.LongTensor([state.position]))),
  (_, x, state) => x.dropout(state.count % 2 === 0 ? 0.5 : 0),
  (_, x, state) => (state.count % 4 === 0 ? x.sin() : x),
  (_, x) => (x.sum().mul(8).round().item() > 0 ? x.neg() : x.abs()),
  (_, x) => x.at(`:${1 + (x.gt(0.3).nonzero().length % x.length)}`),
  (m, x, state) => m.noGrad(() => state.table.at(state.position).copy_(x.mean(0))) && x,
  (m, x, state) => Object.assign(state, { shift: m.keep(state.shift.add(x.detach().mean(0)).cos()) }) && x,
  (_, x, state) => state.shift.replace(state.shift.mul(0.5)) && x,
  (_, x) => x.clone().add_(1).mul_(0.5),
];

/** What changes between two calls. */
const CHANGES = [
  (_, state, pick) => Object.assign(state, { scale: [1, 2, 0.5, -1.5][pick(4)] }),
  (_, state, pick) => Object.assign(state, { position: pick(6) }),
  (_, state, pick) => Object.assign(state, { rows: 1 + pick(3) }),
  (m, state) => Object.assign(state, { shift: m.randn([WIDTH]) }),
  (_, state, pick) => state.array.fill(pick(5)),
  (_, state) => state.table.mul_(0.9),
  (_, state, pick) => Object.assign(state.optimizer, { lr: 0.01 * pick(4) }),
  (_, state, pick) => state.layer.bias.requiresGrad_(pick(2) === 0),
];

/** Runs one program for some calls, and gives every number that it leaves. */
async function outcome(m, seed, wrap) {
  const pick = randomFrom(seed);
  m.manualSeed(seed);
  const layer = new m.nn.Linear(WIDTH, WIDTH);
  const optimizer = new m.Optim.SGD(layer.parameters(), { lr: 0.01, momentum: 0.5 });
  const tensors = { table: m.randn([6, WIDTH]), shift: m.zeros([WIDTH]) };
  const state = {
    ...tensors,
    layer,
    optimizer,
    array: new Float32Array(WIDTH),
    scale: 1,
    position: 0,
    rows: 2,
    count: 0,
  };
  const statements = Array.from({ length: 2 + pick(7) }, () => STATEMENTS[pick(STATEMENTS.length)]);
  const trains = pick(2) === 0;
  const fn = wrap((input) => {
    state.count++;
    const run = (x) => statements.reduce((y, statement) => statement(m, y, state), x);
    if (!trains) return m.noGrad(() => run(input));
    const output = layer.forward(m.noGrad(() => run(input))).tanh();
    output.square().mean().backward();
    if (state.count % 2 === 0) for (const act of ["step", "zeroGrad"]) optimizer[act]();
    return output;
  });
  const results = [];
  for (let call = 0; call < 12; call++) {
    for (let left = pick(3); left > 0; left--) CHANGES[pick(CHANGES.length)](m, state, pick);
    results.push(fn(m.randn([5, WIDTH]).narrow(0, pick(3), state.rows)));
  }
  const all = [...results, state.table, state.shift, layer.weight, layer.bias, m.rand([1])];
  return (await Promise.all(all.map((tensor) => tensor.data()))).flatMap((array) => [array.length, ...array]);
}

/** The seeds among the first `count` for which `jit` differs from eager code by more than `tolerance`. */
export async function disagreements(m, count, tolerance = 0) {
  const seeds = [];
  for (let seed = 1; seed <= count; seed++) {
    const [eager, jitted] = [await outcome(m, seed, (fn) => fn), await outcome(m, seed, m.jit)];
    const agrees =
      eager.length === jitted.length &&
      eager.every(
        (value, at) =>
          Object.is(value, jitted[at]) || Math.abs(value - jitted[at]) <= tolerance * (1 + Math.abs(value)),
      );
    if (!agrees) seeds.push(seed);
  }
  return seeds;
}
