// `margay/linalg`: importing it makes `linalg`, `fft` and `special` work in a browser. It exports nothing.
import "../setup.js";
import * as bodies from "../generated/deferred.js";
import { provide } from "../ops/deferred.js";

provide(bodies);
