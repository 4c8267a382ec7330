import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const fates = (graph) =>
  graph.instructions.flatMap(({ op, kernel }) => (kernel === undefined ? [] : `${op} ${kernel}`));

test("traceGraph lists a function's ops, with captured tensors as constants", () => {
  const w = m.ones([2, 3], { name: "w" });
  const graph = m.traceGraph((x) => x.matmul(w.T).add(1).relu().sum(1), m.zeros([4, 3], { name: "x" }));
  const lines = [
    '%0 = input "x": float32[4, 3]',
    '%1 = constant "w": float32[2, 3]',
    "%2 = view(%1; [1, 3], 0): float32[3, 2]",
    "%3 = matmul(%0, %2): float32[4, 2], kernel 0",
    "%4 = add(%3, 1): float32[4, 2], kernel 1",
    "%5 = relu(%4): float32[4, 2], kernel 1",
    "%6 = sum(%5; [1], false, none): float32[4], kernel 2",
    "return %6",
  ];
  assert.equal(String(graph), lines.join("\n"));
  assert.deepEqual(
    [graph.inputs, graph.constants, graph.outputs].map(([{ id }]) => id),
    [0, 1, 6],
  );
  assert.match(graph.toDot(), /^digraph \{.*n3 -> n4;.*\}\n$/s);
  assert.equal(graph.toSvg().match(/<rect /g).length, 7);
  assert.equal(graph.toSvg().match(/<path /g).length, 6);
});

test("constants are folded, repeats shared and dead ops removed", () => {
  const graph = m.traceGraph(
    (x) => {
      x.cumsum(0);
      return x.softmax(0).mul(m.arange(3).exp()).add(x.softmax(0));
    },
    m.ones([3]),
  );
  assert.deepEqual(fates(graph), [
    "cumsum removed",
    "softmax 0",
    "arange constant",
    "exp constant",
    "mul 1",
    "softmax removed",
    "add 1",
  ]);
});

test("an op is not shared across a write to its input", () => {
  const graph = m.traceGraph((x) => x.cumsum(0).add(x.neg_().cumsum(0)), m.ones([3]));
  assert.deepEqual(fates(graph), ["cumsum 0", "neg_ 1", "cumsum 2", "add 3"]);
});

test("tracing changes nothing", () => {
  const w = m.ones([2], { requiresGrad: true });
  const optimizer = new m.Optim.Adam([w]);
  m.manualSeed(1);
  const next = m.rand([1]).val();
  m.manualSeed(1);
  const graph = m.traceGraph(() => {
    w.dropout(0.5).sum().backward();
    optimizer.step();
  });
  assert.match(String(graph), /adamStep_/);
  assert.deepEqual(
    [w.val(), w.grad, optimizer.stepCounts.get(w) ?? 0, m.rand([1]).val()],
    [[1, 1], undefined, 0, next],
  );
});

test("lazy tensors and the autograd graph print the same way", () => {
  const x = m.placeholder([2], { name: "x", requiresGrad: true });
  const y = x.exp().sum();
  assert.deepEqual(
    m.graphOf(y).instructions.map(({ op }) => op),
    ["input", "exp", "sum"],
  );
  assert.equal(
    String(m.autograd.graphOf(y)),
    '%0 = AccumulateGrad "x": float32[2]\n%1 = ExpBackward(%0): float32[2]\n%2 = SumBackward(%1): float32[]\nreturn %2',
  );
  assertRefuses(() => m.graphOf(m.ones([1])), m.ValueError, /lazy/);
  assertRefuses(() => m.autograd.graphOf(m.ones([1])), m.AutogradError, /does not require/);
  assertRefuses(() => m.traceGraph((t) => t.item(), m.ones([1])), m.ValueError, /not known/);
});

test("names stay text", () => {
  const name = '"]; n9 [label="\\N\n</text><script>&lt;\0\ud800\uffff';
  const graph = m.graphOf(m.placeholder([1], { name }).neg());
  assert.equal(graph.inputs[0].name, name);
  assert.equal(String(graph).split("\n").length, 3);
  const withoutStrings = graph.toDot().replace(/"(\\.|[^"\\])*"/g, "S");
  assert.deepEqual(withoutStrings.split("\n").slice(2, 5), [
    "  n0 [label=S, fillcolor=S];",
    "  n1 [label=S, fillcolor=S];",
    "  n0 -> n1;",
  ]);
  const svg = graph.toSvg();
  assert.deepEqual([...new Set(svg.match(/(?<=<)\w+/g))], ["svg", "path", "rect", "text"]);
  assert.ok(svg.isWellFormed() && !/&(?!#\d+;)|\0|\uffff/.test(svg));
});
