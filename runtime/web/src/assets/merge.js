// Changes the page in place, so that what stays keeps its focus, its selection and what was typed in it.

/** These belong to the person at the page, whatever the daemon last rendered. */
const LOCAL_ATTRIBUTES = ["open", "style", "tabindex", "aria-busy", "aria-disabled", "data-current", "data-unread"];

/** A form's own `id` would give its field of that name. @param {Node} node */
const kindOf = (node) => `${node.nodeName}#${node instanceof Element ? node.getAttribute("id") : ""}`;
/** What a script has added. @param {Node} node */
const isLocal = (node) => node instanceof Element && node.hasAttribute("data-local");

/**
 * @param {Element} shown
 * @param {string} html What it is to hold.
 */
export function merge(shown, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  if (shown.hasChildNodes()) mergeChildren(shown, template.content);
  else shown.append(template.content);
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function mergeNode(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (LOCAL_ATTRIBUTES.includes(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  if (!fresh.hasAttribute("data-part")) mergeChildren(shown, fresh);
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function mergeChildren(shown, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of [...shown.childNodes].reverse()) {
    if (isLocal(child)) continue;
    const alike = spare.get(kindOf(child)) ?? [];
    alike.push(child);
    spare.set(kindOf(child), alike);
  }
  const pairs = [...fresh.childNodes].map((child) => ({ child, match: spare.get(kindOf(child))?.pop() }));
  for (const child of [...spare.values()].flat()) child.remove();
  let next = shown.firstChild;
  for (const { child, match } of pairs) {
    while (next && isLocal(next)) next = next.nextSibling;
    if (match) mergeNode(match, child);
    if (match && match === next) next = match.nextSibling;
    else shown.insertBefore(match ?? child, next);
  }
}
