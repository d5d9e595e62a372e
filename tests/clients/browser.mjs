// browser.mjs NODE_MODULES CHROMIUM: drives one page. Each line of stdin is [verb, …arguments], and gets one of JSON.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [modules, executablePath] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
const browser = await require("playwright-core").chromium.launch({ executablePath, args });
const page = await browser.newPage({ viewport: { width: 1200, height: 760 } });
page.setDefaultTimeout(60_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));

const verbs = {
  open: (url) => page.goto(url).then((response) => response.status()),
  reload: () => page.reload().then(() => null),
  click: (selector) => page.click(selector).then(() => page.waitForLoadState()),
  doubleClick: (selector) => page.dblclick(selector),
  fill: (selector, text) => page.fill(selector, text),
  select: (selector, value) => page.selectOption(selector, value),
  press: (key) => page.keyboard.press(key),
  see: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor(),
  miss: (selector) => page.locator(selector).first().waitFor({ state: "hidden" }),
  evaluate: (code) => page.evaluate(code),
  picture: (path, fullPage) => page.screenshot({ path, fullPage }).then(() => null),
  async look(width, height, colorScheme) {
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme });
  },
  async audit() {
    await page.waitForLoadState();
    await page.evaluate(readFileSync(require.resolve("axe-core/axe.min.js"), "utf8"));
    const { violations } = await page.evaluate("axe.run()");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const overflow = await page.evaluate("document.documentElement.scrollWidth > innerWidth ? ['too wide'] : []");
    return [
      ...faults,
      ...overflow,
      ...serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
    ];
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, ...rest] = JSON.parse(line);
  const answer = await verbs[verb](...rest).then(
    (value) => ({ Ok: value ?? null }),
    async (error) => ({ Err: `${error.message}\n${await page.innerText("body")}` }),
  );
  console.log(JSON.stringify(answer));
}
await browser.close();
