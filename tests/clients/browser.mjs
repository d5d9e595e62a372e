// browser.mjs NODE_MODULES BROWSER: drives one page. Each line of stdin is [verb, …arguments], and gets one of JSON.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [modules, executablePath] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const { chromium, firefox } = require("playwright-core");
// Neither looks up any name.
const args = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--host-resolver-rules=MAP build.example.com 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const firefoxUserPrefs = { "network.dns.disabled": true };
const browser = await (executablePath.includes("firefox")
  ? firefox.launch({ executablePath, channel: "moz-firefox", firefoxUserPrefs })
  : chromium.launch({ executablePath, args }));
const page = await browser.newPage({ viewport: { width: 1200, height: 760 }, ignoreHTTPSErrors: true });
page.setDefaultTimeout(60_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));

const verbs = {
  open: (url) => page.goto(url).then(() => null),
  reload: () => page.reload().then(() => null),
  click: (selector) => page.click(selector).then(() => page.waitForLoadState()),
  doubleClick: (selector) => page.dblclick(selector),
  fill: (selector, text) => page.fill(selector, text),
  select: (selector, value) => page.selectOption(selector, value),
  press: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.type(text),
  upload: (selector, path) => page.setInputFiles(selector, path),
  clickNumber: (selector) => page.click(selector, { position: { x: 10, y: 8 } }),
  allow: (permission) => page.context().grantPermissions([permission]),
  async tabTo(selector) {
    const target = page.locator(selector).first();
    await target.waitFor();
    for (let left = 200; !(await target.evaluate((it) => it === document.activeElement)); left--) {
      if (left === 0) throw new Error("Tab never gets there");
      await page.keyboard.press("Tab");
    }
    await target.and(page.locator(":not([aria-disabled])")).waitFor();
  },
  see: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor(),
  miss: (selector) => page.locator(selector).first().waitFor({ state: "hidden" }),
  evaluate: (code) => page.evaluate(code),
  async picture(path, isWhole) {
    // What sticks to the window's edges would otherwise lie across the middle.
    const size = page.viewportSize();
    const height = isWhole ? await page.evaluate("document.documentElement.scrollHeight") : size.height;
    await page.setViewportSize({ ...size, height });
    const known = faults.length;
    await page.screenshot({ path });
    await page.setViewportSize(size);
    // In Firefox, Playwright adds a style of its own for it, which the page's policy refuses.
    faults.length = known;
  },
  async look(width, height, colorScheme) {
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme });
  },
  async audit() {
    await page.waitForSelector("main > :not(noscript)");
    await page.waitForFunction(() => !document.querySelector("[aria-disabled], [aria-busy]"));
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
