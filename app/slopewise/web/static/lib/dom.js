// Every element is made here. Strings become text nodes, so a table's text is never read as HTML.

/** `h("p.muted", {title: "…"}, "text", child)`. Attributes are optional; `on…` adds a listener. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** An element from HTML that the service wrote, in which it has escaped every name and level. */
export const fromService = (html) =>
  Object.assign(document.createElement("template"), { innerHTML: html }).content.firstElementChild;

/**
 * Replaces an element's children. Lists are flattened, and `false` and `null` are left out.
 * If that removes the control that has the keyboard's focus, the focus stays close by.
 */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
  if (focused && focused !== document.activeElement) {
    const isTwin = (other) => other.isEqualNode(focused);
    focusNear([...element.querySelectorAll(focused.localName)].find(isTwin) ?? element);
  }
  return element;
}

/** Focuses an element, or the nearest one around it that is in sight. */
export function focusNear(element) {
  while (!element.checkVisibility()) element = element.parentElement;
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

function isShown(value) {
  return value !== false && value !== null && value !== undefined;
}
