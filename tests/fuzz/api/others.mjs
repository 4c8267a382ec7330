// Cases with `margay/distributed` on one rank, and with tiny models from a scratch folder.
import * as m from "margay";
import * as distributed from "margay/distributed";
import { embedder, languageModel } from "margay/models";
import { bertFiles, llamaFiles, writeFolder } from "../../quick/models/tiny.mjs";
import { REFUSED } from "./oracle.mjs";
import { t } from "./seeds.mjs";
import { attempt, construct, poke, send } from "./steps.mjs";
import { Made } from "./values.mjs";

const COLLECTIVES = { allReduce: ["mean"], allGather: [1], reduceScatter: ["sum", 0], broadcast: [0] };

export function distributedCase(world) {
  const { random } = world;
  const [name, settings] = random.pick(Object.entries(COLLECTIVES));
  send(world, distributed.world(), name, [t(2, 2), ...settings], {});
  if (random.chance(0.5)) {
    const model = new Made("<a Linear>", () => new m.nn.Linear(2, 2));
    const parallel = construct(world, distributed.DataParallel, [model, { bucketBytes: 8 }]);
    send(world, parallel, "split", [t(4, 2)]);
    send(world, parallel, "averageGradients", [0.5]);
    return poke(world, parallel);
  }
  const mesh = construct(world, distributed.Mesh, [[[0]], ["data", "model"]]);
  if (mesh === REFUSED) return;
  const sharding = construct(world, distributed.NamedSharding, [mesh, ["data", null]]);
  const sharded = attempt(world, "shard", random.pick([distributed.shard, distributed.fromLocalPart]), [
    t(2, 2),
    mesh,
    [null, "model"],
  ]);
  if (sharded !== REFUSED)
    attempt(world, "unshard", random.pick([distributed.unshard, distributed.localPart]), [sharded]);
  poke(world, random.pick([mesh, sharding, distributed.world()]));
}

let models;

export async function modelCase(world) {
  const { random } = world;
  models ??= [await embedder(writeFolder(bertFiles())), await languageModel(writeFolder(llamaFiles()))];
  m.manualSeed(1);
  const [encoder, decoder] = models;
  const chat = [{ role: "user", content: "hi" }];
  const generate = async (...values) => {
    const pieces = decoder.generate(...values);
    await pieces.next();
    await pieces.return();
  };
  const cache = decoder.createCache();
  random.pick([
    () => send(world, encoder, "embed", [["a cat", ""], { truncate: true }]),
    () => send(world, decoder, "forward", [[1, 2], { cache }]),
    () => send(world, decoder.tokenizer, "encode", ["the cat", { addSpecialTokens: false }]),
    () => send(world, decoder.tokenizer, "decode", [[5, 6], { skipSpecialTokens: true }]),
    () => send(world, decoder.tokenizer, "applyChatTemplate", [chat]),
    () =>
      attempt(world, "generate", generate, [
        random.pick(["a", [3]]),
        { maxNewTokens: 1, temperature: 1, topK: 2, topP: 0.5 },
      ]),
  ])();
  poke(world, cache);
  cache.dispose();
}
