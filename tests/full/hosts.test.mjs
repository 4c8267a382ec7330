// The packed package on every host. These are one test file, so that they share a tarball and its projects.
import { installPackages } from "../../scripts/lib/prerequisites.mjs";
import "./hosts/runtimes.mjs";
import "./hosts/pages.mjs";
import "./hosts/bundlers.mjs";
import "./hosts/webgpu.mjs";
import "./hosts/next.mjs";
import "./hosts/types.mjs";
import "./hosts/runners.mjs";
import "./hosts/workerd.mjs";

installPackages("tests/full/hosts", "The hosts");
