import { check } from "./check.js";

globalThis.check = check;
globalThis.checkInWorker = () =>
  new Promise((done) => {
    new Worker(new URL("./own-worker.js", import.meta.url), { type: "module" }).onmessage = ({ data }) => done(data);
  });
