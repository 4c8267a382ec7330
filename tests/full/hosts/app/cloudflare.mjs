import { work } from "./work.mjs";

export default {
  async test() {
    console.log(`outcome ${JSON.stringify(await work(undefined))}`);
  },
};
