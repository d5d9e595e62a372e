// What is typed or chosen in a field with `data-draft`, or in such a form, outlasts the page until it is sent.

import { whenSent } from "./forms.js";

const FIELDS = ":is([data-draft], [data-draft] *):is(textarea, select, input):not([type=hidden], [type=file])";

/** @type {WeakSet<Element>} */
const restored = new WeakSet();

/** @param {ParentNode} root */
const fieldsIn = (root) => /** @type {NodeListOf<HTMLInputElement>} */ (root.querySelectorAll(FIELDS));
/** A form's own `id` would give its field of that name. @param {HTMLInputElement} field */
const keyOf = (field) => `draft ${field.form?.getAttribute("id")} ${field.name}`;
/** @param {HTMLInputElement} field */
const isTick = (field) => field.type === "checkbox" || field.type === "radio";

/** @param {HTMLInputElement} field */
function save(field) {
  localStorage.setItem(keyOf(field), isTick(field) && !field.checked ? "" : field.value);
}

/** @param {HTMLInputElement} field */
function restore(field) {
  restored.add(field);
  const address = new URL(location.href);
  // A link that names a value beats the draft, once.
  const named = address.searchParams.get(field.name);
  if (named !== null) {
    // A value that a script has set outlasts the next rendering, which lacks it.
    field.value = named;
    address.searchParams.delete(field.name);
    history.replaceState(null, "", address);
    return save(field);
  }
  const draft = localStorage.getItem(keyOf(field));
  if (draft === null) return;
  if (isTick(field)) field.checked = draft === field.value;
  else field.value = draft;
}

document.addEventListener("updated", () => {
  for (const field of fieldsIn(document)) if (!restored.has(field)) restore(field);
});

document.addEventListener("input", ({ target }) => {
  if (target instanceof Element && target.matches(FIELDS)) save(/** @type {HTMLInputElement} */ (target));
});

whenSent(({ form, fields }) => {
  for (const field of fieldsIn(form)) {
    const isTypedOn = !isTick(field) && field.value !== fields.get(field.name);
    if (isTypedOn || field.closest("[data-lasting]")) continue;
    if (isTick(field)) field.checked = false;
    else field.value = "";
    localStorage.removeItem(keyOf(field));
  }
});
