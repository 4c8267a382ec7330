// The script of a worker in Node, Bun and Deno.
import { workerData } from "node:worker_threads";
import { serve } from "./serve.js";

serve(workerData);
