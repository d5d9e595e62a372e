// Logs in, or else fills the page and keeps it live. The daemon renders everything; the scripts hold no rule of its.

import "./attachments.js";
import "./board.js";
import "./comments.js";
import "./drafts.js";
import "./notifications.js";
import { post, showReceipt } from "./forms.js";
import { follow, TOKEN } from "./live.js";

async function logIn() {
  const answer = await post(location.pathname);
  if (answer.ok) {
    localStorage.setItem(TOKEN, await answer.text());
    return location.replace("/omp");
  }
  showReceipt(await answer.json());
  history.replaceState(null, "", "/omp");
  follow();
}

document.getElementById("logout")?.addEventListener("click", async () => {
  const answer = await post("/omp/logout").catch(() => null);
  if (!answer?.ok && answer?.status !== 401)
    return showReceipt({ isDone: false, html: "<p>The daemon did not confirm it, so you are still logged in.</p>" });
  localStorage.removeItem(TOKEN);
  location.reload();
});

// The content comes too late for the browser to find its place again by itself.
const PLACE = `place ${location.pathname}${location.search}`;
addEventListener("pagehide", () => sessionStorage.setItem(PLACE, String(scrollY)));
document.addEventListener(
  "updated",
  () => {
    const [visit] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
    if (visit.type !== "navigate") scrollTo(0, Number(sessionStorage.getItem(PLACE)));
    document.querySelector("footer")?.toggleAttribute("hidden", !document.querySelector("#navigation a"));
  },
  { once: true },
);

if (location.pathname.startsWith("/omp/login/")) logIn();
else follow();
