// It leaves `margay/linalg` to be loaded on first use.
const entries = {
  m: require("margay"),
  core: require("margay/core"),
  catniff: require("margay/catniff"),
  models: require("margay/models"),
  distributed: require("margay/distributed"),
};

Promise.all([import("./exercise.mjs"), import("./same.mjs")]).then(async ([{ exercise }, imported]) => {
  if (imported.Tensor !== entries.m.Tensor) throw new Error("require and import gave two instances");
  console.log(JSON.stringify(await exercise(entries, process.argv[2])));
});
