// The script of a worker in a page.
import { serve } from "./serve.js";

addEventListener("message", ({ data }) => serve(data, () => postMessage("ready")));
