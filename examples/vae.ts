// A variational autoencoder learns to draw MNIST's digits.
import { DataLoader, jit, manualSeed, nn, noGrad, Optim, type Tensor, zeros } from "margay";
import { Bernoulli, Independent, klDivergence, Normal } from "margay/distributions";
import { loadMnist } from "./lib/mnist-data.js";

const [PIXELS, HIDDEN, LATENT] = [28 * 28, 200, 12];
const EPOCHS = 2;

class VAE extends nn.Module {
  encoder = new nn.Sequential(new nn.Linear(PIXELS, HIDDEN), new nn.ReLU(), new nn.Linear(HIDDEN, 2 * LATENT));
  decoder = new nn.Sequential(new nn.Linear(LATENT, HIDDEN), new nn.ReLU(), new nn.Linear(HIDDEN, PIXELS));
  prior = new Independent(new Normal(zeros(LATENT), 1), 1);

  encode(images: Tensor): Independent {
    const [loc, logScale] = this.encoder.forward(images).chunk(2, -1);
    return new Independent(new Normal(loc, logScale.exp()), 1);
  }

  decode(codes: Tensor): Independent {
    return new Independent(new Bernoulli({ logits: this.decoder.forward(codes) }), 1);
  }

  /** The negative evidence lower bound, in nats for each image. */
  forward(images: Tensor): Tensor {
    const posterior = this.encode(images);
    const fit = this.decode(posterior.rsample()).logProb(images);
    return klDivergence(posterior, this.prior).sub(fit).mean();
  }
}

/** Each image as a row of zeros and ones. */
const inked = (part: "train" | "t10k"): Tensor => loadMnist(part)[0].flatten(1).gt(127);

manualSeed(1);
const model = new VAE();
const optimizer = new Optim.Adam(model.parameters(), { lr: 2e-3 });
const train = jit((images: Tensor) => {
  optimizer.zeroGrad();
  model.forward(images).backward();
  optimizer.step();
});

const batches = new DataLoader(inked("train"), { batchSize: 100, shuffle: true });
const unseen = inked("t10k").narrow(0, 0, 2000).float();
for (let epoch = 0; epoch <= EPOCHS; epoch++) {
  if (epoch > 0) for (const images of batches) train(images.float());
  console.log(`epoch ${epoch}: loss ${noGrad(() => model.forward(unseen).item()).toFixed(1)}`);
}

console.log("\nDigits that it makes up:");
const drawn = noGrad(() => model.decode(model.prior.sample([4])).mean).view(4, 1, 28, 28);
// A character is about twice as tall as it is wide.
const picture = nn.functional.avgPool2d(drawn, [2, 1]).squeeze(1).transpose(0, 1).flatten(1);
for (const row of picture.mul(4.99).floor().val() as number[][])
  console.log(row.map((level) => " .:*#"[level]).join(""));
