// Chromium's software Vulkan driver, for WebGPU outside a browser.
import assert from "node:assert/strict";
import { existsSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { findChromium } from "./browser.mjs";

/** The environment in which a process finds that driver, or the one in `VK_ICD_FILENAMES`. */
export function vulkanEnvironment() {
  const folders = [dirname(realpathSync(findChromium())), "/usr/lib/chromium", "/usr/lib64/chromium-browser"];
  const driver =
    process.env.VK_ICD_FILENAMES ?? folders.map((folder) => join(folder, "vk_swiftshader_icd.json")).find(existsSync);
  assert.ok(driver, "no Vulkan driver was found: set VK_ICD_FILENAMES");
  // Chromium brings a Vulkan loader too.
  return { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH ?? dirname(driver), VK_ICD_FILENAMES: driver };
}
