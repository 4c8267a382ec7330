// The Python packages that the full tests compare with, in a virtual environment that is made on first use.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { inRoot } from "../../scripts/lib/steps.mjs";

const FOLDER = inRoot("target/python");
const REQUIREMENTS = inRoot("tests/support/requirements.txt");
const INSTALLED = `${FOLDER}/installed.txt`;

/** The environment's interpreter, with all of `requirements.txt` installed. */
export function pythonPath() {
  const path = `${FOLDER}/${process.platform === "win32" ? "Scripts/python.exe" : "bin/python"}`;
  const wanted = readFileSync(REQUIREMENTS, "utf8");
  if (existsSync(path) && existsSync(INSTALLED) && readFileSync(INSTALLED, "utf8") === wanted) return path;
  const stdio = ["ignore", 2, 2];
  execFileSync(process.env.PYTHON ?? "python3", ["-m", "venv", "--clear", FOLDER], { stdio });
  execFileSync(path, ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", REQUIREMENTS], { stdio });
  writeFileSync(INSTALLED, wanted);
  return path;
}

/** Runs a `.py` file, or else a script's text, at the repository's root, and gives what it printed. */
export function python(script, ...args) {
  const program = /^[^\n]*\.py$/.test(script) ? [script] : ["-c", script];
  return execFileSync(pythonPath(), ["-B", ...program, ...args], {
    cwd: inRoot(),
    encoding: "utf8",
    maxBuffer: 2 ** 30,
  });
}
