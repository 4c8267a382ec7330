import * as m from "margay";
import * as catniff from "margay/catniff";
import * as core from "margay/core";
import * as distributed from "margay/distributed";
import "margay/linalg";
import * as models from "margay/models";
import { exercise } from "./exercise.mjs";

export const work = (modelPlace) => exercise({ m, core, catniff, models, distributed }, modelPlace);
