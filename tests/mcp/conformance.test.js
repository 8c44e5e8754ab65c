// Every client scenario that each revision requires. A scenario passes with no checks if its client never connects,
// so `expected.json` holds the number of distinct checks of each outcome.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { globSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";

const SUITE = "node_modules/@modelcontextprotocol/conformance";
const expected = JSON.parse(readFileSync("expected.json", "utf8"));

for (const [revision, scenarios] of Object.entries(expected)) {
  test(`${revision} requires just the scenarios that are run`, () => {
    const requirements = readFileSync(`${SUITE}/requirements/${revision}.yaml`, "utf8");
    const [list] = requirements.split(/^client:\n/m)[1].split(/^not_scored:/m);
    assert.deepEqual(Object.keys(scenarios), list.match(/(?<=^ {2}- )\S+/gm));
  });

  for (const [scenario, outcomes] of Object.entries(scenarios)) {
    test(`${revision} ${scenario}`, (t) => {
      const folder = mkdtempSync(join(tmpdir(), "conformance-"));
      t.after(() => rmSync(folder, { recursive: true }));
      const client = ["client", "--command", "node support/client.js", "--output-dir", folder];
      const which = ["--scenario", scenario, "--spec-version", revision];
      const run = spawnSync("node", [`${SUITE}/dist/index.js`, ...client, ...which], { encoding: "utf8" });

      const [report] = globSync(`${folder}/**/checks.json`);
      assert.ok(report, run.stderr);
      assert.doesNotMatch(readFileSync(join(dirname(report), "stderr.txt"), "utf8"), /LEAKED/);
      // Some checks are repeated for each request, and the number of requests depends on timing.
      const checks = JSON.parse(readFileSync(report, "utf8")).filter((check) => check.status !== "INFO");
      const distinct = new Map(checks.map(({ id, name, status }) => [`${id} ${name} ${status}`, status]));
      const counts = {};
      for (const status of distinct.values()) counts[status] = (counts[status] ?? 0) + 1;
      const actual = { ...counts, passes: run.status === 0 };
      assert.deepEqual(actual, outcomes, `${JSON.stringify(actual)}\n${run.stdout}${run.stderr}`);
    });
  }
}
