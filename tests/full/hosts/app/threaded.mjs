import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { work } from "./work.mjs";

if (isMainThread) {
  const worker = new Worker(new URL(import.meta.url), { workerData: process.argv[2] });
  worker.on("message", (result) => console.log(JSON.stringify(result)));
} else parentPort.postMessage(await work(workerData));
