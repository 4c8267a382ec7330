// The first screen, and the manual that it leads to.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { filesUnder, inRoot } from "../../../scripts/lib/steps.mjs";
import { MARKUP, press, waitForText } from "./support.mjs";

const { exports, version } = JSON.parse(readFileSync(inRoot("package.json"), "utf8"));

/** The links and pictures of the built manual that lead to no file, or to no anchor in it. */
function brokenLinks(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".html"));
  const texts = new Map(files.map((name) => [join(folder, name), readFileSync(join(folder, name), "utf8")]));
  return [...texts].flatMap(([file, text]) =>
    [...text.matchAll(/<(?:a|img)\b[^>]* (?:href|src)="(?![a-z]+:)([^"]*)"/g)].flatMap(([, link]) => {
      const url = new URL(link, pathToFileURL(file));
      const [target, id] = [fileURLToPath(url), decodeURIComponent(url.hash.slice(1))];
      const hasAnchor = id === "" || !texts.has(target) || texts.get(target).includes(` id="${id}"`);
      return existsSync(target) && hasAnchor ? [] : `${file}: ${link}`;
    }),
  );
}

export default async function (t, page, folder) {
  const demo = page.url();
  const sidebar = page.locator(".VPSidebar");
  const title = (name) => page.getByRole("heading", { name, level: 1 }).waitFor();
  async function visit(path) {
    await page.goto(new URL(`manual/${path}`, demo).href);
    await page.waitForFunction(() => document.getElementById("app").__vue_app__);
  }

  await t.test("the first screen says what margay is, shows code that runs, and tells how to install it", async () => {
    for (const [width, height] of [
      [390, 844],
      [1280, 720],
    ]) {
      await page.setViewportSize({ width, height });
      for (const selector of [".lead", "#install", "#intro-code"]) {
        const box = await page.locator(selector).boundingBox();
        assert.ok(box.y + box.height < height, `${selector} is off a screen of ${width} by ${height}`);
      }
    }
    assert.match(await page.textContent(".lead"), /margay is a library/);
    assert.ok((await page.textContent("#install")).includes(`margay-${version}.tgz`));
    await press(page, "Run this");
    await waitForText(page, "#output", /3\.0*\]\].*2\.0*\]/);
    const lines = await page.locator(".cm-line").allTextContents();
    assert.equal(lines.join("\n").trim(), await page.textContent("#intro-code"));

    const [opened] = await Promise.all([page.context().waitForEvent("page"), page.click("#manual")]);
    await opened.getByRole("heading", { name: "margay", level: 1 }).waitFor();
    await opened.close();
  });

  await t.test("every link of the manual leads somewhere", () =>
    assert.deepEqual(brokenLinks(join(folder, "manual")), []),
  );

  await t.test("the sidebar has every page of the docs", async () => {
    await visit("index.html");
    const listed = await sidebar.locator("a").evaluateAll((links) => links.map(({ href }) => href));
    const pages = filesUnder("docs").filter((path) => path.endsWith(".md"));
    const addressOf = (path) => new URL(path.replace(/^docs(.*)md$/, "manual$1html"), demo).href;
    assert.deepEqual(
      pages.filter((path) => !listed.includes(addressOf(path))),
      [],
    );
  });

  await t.test("every entry point has its reference", async () => {
    await sidebar.getByRole("link", { name: "API reference" }).click();
    for (const entry of Object.keys(exports).filter((entry) => !entry.endsWith(".json"))) {
      const name = `margay${entry.slice(1)}`;
      await sidebar.getByRole("link", { name, exact: true }).click({ timeout: 20_000 });
      await title(new RegExp(`^${name.replace("/", "\\/")} `));
    }
  });

  await t.test("the search finds a function and a topic, and shows markup as text", async () => {
    await visit("api/fft.html");
    for (const [query, address] of [
      ["logsumexp", /api\/margay.html#logsumexp-function$/],
      ["mixed precision", /training.html#mixed-precision$/],
    ]) {
      await page.getByRole("button", { name: "Search" }).click();
      await page.getByRole("searchbox").fill(query);
      const hit = page.locator(`.VPLocalSearchBox a.result[href*="#${query.replace(" ", "-")}"]`).first();
      await hit.click();
      await page.waitForURL(address);
    }
    await page.getByRole("button", { name: "Search" }).click();
    await page.getByRole("searchbox").fill(MARKUP);
    await page.locator(".VPLocalSearchBox :is(.no-results, .result)").first().waitFor();
    assert.equal(await page.locator("#parsed").count(), 0);
    await page.keyboard.press("Escape");
  });

  await t.test("an example opens in the playground with the manual's colours, and keeps its edits", async () => {
    await visit("media.html");
    await page.locator(".VPNavBar").getByRole("switch").first().click();
    await page.getByRole("link", { name: "Open in the playground" }).click();
    await waitForText(page, "#output", /^\[3, 24, 32\]/);
    assert.equal(await page.getAttribute("html", "data-theme"), "dark");
    await page.getByRole("textbox", { name: "Script" }).fill("console.log(42);");
    await page.reload();
    await waitForText(page, "#playground-status", /^This is your edited script/);
    await press(page, "Restore");
    await press(page, "Dark colours");
    await visit("guide.html");
    assert.equal(await page.locator("html.dark").count(), 0);
  });

  await t.test("an address cannot bring code of its own", async () => {
    await page.goto(`${demo}?example=${encodeURIComponent("console.log(6 * 7)")}#playground`);
    await waitForText(page, "#device-problem", /^That link names no example/);
    await waitForText(page, "#output", /^\[3, 24, 32\]/);
  });

  await t.test("every example of the manual runs, and a script can import every entry point", async () => {
    const ids = await page.locator("#example optgroup option").evaluateAll((all) => all.map(({ value }) => value));
    assert.ok(ids.length > 50);
    const failures = [];
    async function finish(what) {
      await waitForText(page, "#playground-status", /^(Finished|Failed)/);
      for (const text of await page.locator("#output .error").allTextContents()) failures.push(`${what}: ${text}`);
    }
    for (const id of ids) {
      await page.selectOption("#example", id);
      await finish(id);
    }
    const entries = Object.keys(exports).filter((entry) => !entry.endsWith(".json"));
    await page
      .getByRole("textbox", { name: "Script" })
      .fill(entries.map((entry) => `import "margay${entry.slice(1)}";`).join("\n"));
    await press(page, "Run");
    await finish("the imports");
    assert.deepEqual(failures, [], "mark a block that needs Node as `ts node`");
  });
}
