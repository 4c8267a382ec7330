// Counts what margay asks of a device.

/** How often each of an object's methods is called while `body` runs. It works in Node too. */
export async function callsOf(object, methods, body) {
  const counts = Object.fromEntries(methods.map((name) => [name, 0]));
  for (const name of methods) {
    const original = object[name];
    const value = (...args) => {
      counts[name]++;
      return original.apply(object, args);
    };
    Object.defineProperty(object, name, { value, configurable: true });
  }
  try {
    await body();
  } finally {
    for (const name of methods) delete object[name];
  }
  return counts;
}

/** The methods of a device that a loop should have no more use for once it is steady. */
export const MAKERS = ["createShaderModule", "createComputePipeline", "createBindGroup", "createBuffer"];
