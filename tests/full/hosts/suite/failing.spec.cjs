// Each of these fails, so that what the runner prints can be checked.
const m = require("margay");

const leaf = m.tensor([1, 2], { requiresGrad: true });

test("an element", () => expect({ out: leaf.mul(2.25) }).toEqual({ out: m.tensor([2.25, 4.25]) }));
test("a 0-d tensor", () => expect(leaf.sum()).toEqual(m.tensor(7)));
test("the dtype", () => expect(leaf).toStrictEqual(m.tensor([1, 2], { dtype: "int32" })));
test("no tensor", () => expect(leaf.sum()).toEqual({ a: 1 }));
test("beside a matcher", () => expect([leaf, 1]).toEqual([expect.objectContaining({ shape: [2] }), 2]));
test("in a list", () => expect([leaf]).toContainEqual(m.tensor([1, 5])));
