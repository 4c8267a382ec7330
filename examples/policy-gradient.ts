// REINFORCE learns to balance a pole on a cart. Many episodes run side by side, as the rows of one tensor.
import * as m from "margay";
import { Categorical } from "margay/distributions";

const [EPISODES, MOST_STEPS, DISCOUNT] = [32, 200, 0.98];

/**
 * The cart and pole of Barto, Sutton and Anderson (1983), 20 ms later. A state is the cart's position and speed, and the
 * pole's angle and its rate. An action of 0 pushes left, and 1 right.
 */
function simulate(state: m.Tensor, action: m.Tensor): m.Tensor {
  const [poleMass, totalMass, halfLength, gravity] = [0.1, 1.1, 0.5, 9.8];
  const [, speed, angle, spin] = state.unbind(1);
  const [sin, cos, arm] = [angle.sin(), angle.cos(), poleMass * halfLength];
  const push = action.mul(20).sub(10).add(spin.square().mul(sin).mul(arm)).div(totalMass);
  const inertia = m.sub(4 / 3, cos.square().mul(poleMass / totalMass)).mul(halfLength);
  const spinRate = sin.mul(gravity).sub(cos.mul(push)).div(inertia);
  const speedRate = push.sub(spinRate.mul(cos).mul(arm / totalMass));
  return state.add(m.stack([speed, speedRate, spin, spinRate], 1).mul(0.02));
}

const isUpright = (state: m.Tensor): m.Tensor => state.abs().lt([2.4, Infinity, 0.21, Infinity]).all(1);

m.manualSeed(1);
const network = new m.nn.Sequential(new m.nn.Linear(4, 32), new m.nn.Tanh(), new m.nn.Linear(32, 2));
const policy = (state: m.Tensor): Categorical => new Categorical({ logits: network.forward(state) });
const optimizer = new m.Optim.Adam(network.parameters(), { lr: 0.03 });

/** The states, actions and rewards, each with the steps along dim 0. A step earns 1 until the pole has fallen. */
function play(): m.Tensor[] {
  const steps: m.Tensor[][] = [];
  let [state, playing] = [m.rand(EPISODES, 4).sub(0.5).mul(0.1), m.ones(EPISODES)];
  while (steps.length < MOST_STEPS && playing.any().item()) {
    const action = policy(state).sample();
    steps.push([state, action, playing]);
    state = simulate(state, action);
    playing = playing.mul(isUpright(state));
    state = state.mul(playing.unsqueeze(1));
  }
  return [0, 1, 2].map((field) => m.stack(steps.map((step) => step[field])));
}

for (let round = 0; round <= 40; round++) {
  const [states, actions, rewards] = m.noGrad(play);
  const discounts = m.pow(DISCOUNT, m.arange(rewards.length)).unsqueeze(1);
  const returns = rewards.mul(discounts).flip(0).cumsum(0).flip(0).div(discounts);
  // An action is credited with how much better its episode went on than the others that had come as far.
  const baseline = returns.sum(1, true).div(rewards.sum(1, true));
  const advantages = returns.sub(baseline).mul(rewards);

  optimizer.zeroGrad();
  policy(states).logProb(actions).mul(advantages).mean().neg().backward();
  optimizer.step();
  if (round % 5 === 0)
    console.log(`round ${round}: balanced for ${(rewards.sum().item() / EPISODES).toFixed(1)} steps`);
}
