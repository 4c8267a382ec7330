import * as m from "margay";
import * as catniff from "margay/catniff";
import * as core from "margay/core";
import * as distributed from "margay/distributed";
import * as models from "margay/models";
import { expect, test } from "vitest";
import addCases from "./cases.cjs";
import { exercise } from "./exercise.mjs";

addCases({ test, expect }, { m, core, catniff, models, distributed }, exercise);
