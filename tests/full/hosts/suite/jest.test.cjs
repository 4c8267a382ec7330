const entries = {
  m: require("margay"),
  core: require("margay/core"),
  catniff: require("margay/catniff"),
  models: require("margay/models"),
  distributed: require("margay/distributed"),
};

require("./cases.cjs")(globalThis, entries, require("./exercise.cjs").exercise);
