// Runs commands through srt's library, with the protocol of lines.py.
// Usage: node srt.mjs MODULE SETTINGS
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const [module, settings] = process.argv.slice(2);
const { SandboxManager } = await import(module);
const quote = (word) => `'${word.replaceAll("'", `'"'"'`)}'`;

await SandboxManager.initialize(JSON.parse(readFileSync(settings)));
for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line).map(quote).join(" ");
  const start = performance.now();
  const wrapped = await SandboxManager.wrapWithSandbox(command);
  const child = spawn(wrapped, { shell: true, stdio: ["ignore", "pipe", "pipe"] });
  const [[status], ...streams] = await Promise.all([once(child, "close"), text(child.stdout), text(child.stderr)]);
  SandboxManager.cleanupAfterCommand();
  console.log(JSON.stringify([(performance.now() - start) / 1000, status ?? 1, ...streams]));
}
await SandboxManager.reset();
