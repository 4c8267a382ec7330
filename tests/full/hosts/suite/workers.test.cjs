// jest loads margay anew for each test file, as it does here after each reset.
const threads = require("node:worker_threads");

test("an instance that starts workers stops those of the one before", async () => {
  const { Worker } = threads;
  const spy = jest.spyOn(threads, "Worker").mockImplementation((...given) => new Worker(...given));
  const instances = [];
  for (let count = 0; count < 3; count++) {
    jest.resetModules();
    instances.push(require("margay"));
    instances[count].setNumThreads(2);
  }
  const workers = spy.mock.results.map(({ value }) => value);
  spy.mockRestore();
  while (instances.slice(0, 2).some((m) => m.info().threads > 1)) await new Promise((done) => setTimeout(done, 20));
  expect(workers.map(({ threadId }) => threadId > 0)).toEqual([false, false, true]);
  for (const m of instances)
    expect(
      m
        .ones([300, 300])
        .matmul(m.ones([300, 300]))
        .get(0, 0),
    ).toBe(300);
}, 60_000);
