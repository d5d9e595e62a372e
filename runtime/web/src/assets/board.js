// The board's search, its selection, and its marks on work that this browser has not opened.

import { refresh } from "./live.js";

const READ = "read";
const REMEMBERED = 2000;

const ticks = () => [.../** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll("input[name=task]"))];

function countSelected() {
  const count = ticks().filter((tick) => tick.checked).length;
  document.getElementById("selected")?.replaceChildren(count > 0 ? String(count) : "");
}

function markUnread() {
  /** @type {Set<string | null>} */
  const read = new Set(JSON.parse(localStorage.getItem(READ) ?? "[]"));
  const opened = document.getElementById("heading")?.dataset.work;
  if (opened && !read.has(opened)) localStorage.setItem(READ, JSON.stringify([...read, opened].slice(-REMEMBERED)));
  for (const entry of document.querySelectorAll(".entry[data-work]"))
    entry.toggleAttribute("data-unread", !read.has(entry.getAttribute("data-work")));
}

document.addEventListener("updated", () => {
  countSelected();
  markUnread();
});

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element && target.matches("#select-all"))) return;
  const areAllTicked = ticks().every((tick) => tick.checked);
  for (const tick of ticks()) tick.checked = !areAllTicked;
  countSelected();
});

document.addEventListener("input", ({ target }) => {
  countSelected();
  const filter = target instanceof Element && target.closest("#filter");
  if (!(filter instanceof HTMLFormElement)) return;
  const address = new URL(location.href);
  for (const [name, value] of new FormData(filter)) {
    if (value) address.searchParams.set(name, String(value));
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
  refresh();
});
