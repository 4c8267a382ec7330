// The steps that the longer cases are made of.
import { callback, junk } from "./junk.mjs";
import { anyTensor, changed, mutated } from "./mutate.mjs";
import { REFUSED } from "./oracle.mjs";
import { asFunction, hidden, membersOf } from "./surface.mjs";
import { mapLeaves, opaque } from "./values.mjs";

/** Makes a valid call, or now and then a changed one. Its callbacks may misbehave. */
export function attempt(world, label, callee, values, options = {}, parameters = []) {
  const { random } = world;
  const given = random.chance(0.3) ? mutated(random, values, parameters) : values;
  const risky = mapLeaves(given, (leaf) => (typeof leaf === "function" ? callback(random, leaf) : leaf));
  return world.call(label, callee, risky, options);
}

export const construct = (world, Class, values, parameters) =>
  attempt(world, `new ${Class.name}`, (...given) => new Class(...given), values, {}, parameters);

/** Calls a method of an object that an earlier step may have failed to give. */
export function send(world, object, name, values = [], options = { writes: true }) {
  if (object === REFUSED || typeof object?.[name] !== "function") return REFUSED;
  return attempt(world, `${object.constructor.name}#${name}`, (...given) => object[name](...given), values, options);
}

export function invoke(world, label, callee, values, options) {
  return typeof callee === "function" ? attempt(world, label, callee, values, options) : REFUSED;
}

/** Uses any public member of an object, with arbitrary arguments. */
export function poke(world, object) {
  const { random } = world;
  if (Object(object) !== object) return;
  const ownAccessors = Object.getPrototypeOf(object) === Object.prototype || "paramGroups" in object;
  const members = membersOf(ownAccessors ? object : Object.getPrototypeOf(object)).filter(
    ({ name }) => !hidden.has(name),
  );
  if (members.length === 0) return;
  const member = random.pick(members);
  const argument = () =>
    random.pick([junk, junk, anyTensor, () => random.below(2), () => callback(random, () => {})])(random);
  const values = Array.from({ length: member.kind === "get" ? 0 : random.below(3) }, argument);
  const label = `${object.constructor?.name}#${member.name}${member.kind === "set" ? "=" : ""}`;
  world.call(label, (...given) => asFunction(member)(object, ...given), values, { writes: true, loose: true });
}

/** Saves an object's state, and loads it back with or without a change. */
export function reload(world, object) {
  const state = send(world, object, "stateDict", [], { loose: true });
  if (state === REFUSED) return;
  const plain = world.call("JSON of the state", () => JSON.parse(JSON.stringify(state)), [], { loose: true });
  // It holds junk, which may be too deep to walk.
  if (plain === REFUSED) opaque.add(state);
  const saved = plain === REFUSED || world.random.chance(0.5) ? state : plain;
  send(world, object, "loadStateDict", [world.random.chance(0.7) ? changed(world.random, saved) : saved]);
}
