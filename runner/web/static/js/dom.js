// All elements are created here. A string becomes a text node, so no text is ever parsed as HTML.

function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flattenChildren(children));
  return element;
}

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** `h("a.button.primary", {href}, "text")` */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return populate(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svgElement(tag, attributes, ...children) {
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...flattenChildren(children));
}

/** Like `fill`, but a child that stays is not touched, so it keeps the focus and what is typed or selected in it. */
export function syncChildren(parent, children) {
  const kept = new Set(children);
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

const lastState = new WeakMap();

/** Redraws `parent` only if `state` has changed since the last call. */
export function redraw(parent, state, draw) {
  const text = JSON.stringify(state);
  if (lastState.get(parent) === text) return;
  lastState.set(parent, text);
  const focusable = () => [...parent.querySelectorAll("a, button, input, select")];
  const focused = focusable().indexOf(document.activeElement);
  fill(parent, draw());
  focusable()[focused]?.focus({ preventScroll: true });
}

let ids = 0;
export const newId = () => `e${++ids}`;
