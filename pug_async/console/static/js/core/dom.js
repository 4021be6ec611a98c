// Building elements, and updating the page in place. Text only ever becomes a text node.

const SVG_TAGS = new Set(["svg", "path", "polyline", "polygon"]);
const PROPERTIES = ["onclick", "onchange", "oninput", "onkeydown", "onsubmit", "checked"];

const present = (value) => value !== null && value !== undefined && value !== false;
const nodes = (children) =>
  children
    .flat(Infinity)
    .filter(present)
    .map((child) => (child instanceof Node ? child : new Text(child)));

/** Build an element: h("a.link", { href }, "text", child, [more]). The attributes are optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { style, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (PROPERTIES.includes(name)) element[name] = value;
    else if (present(value)) element.setAttribute(name, value);
  }
  element.classList.add(...classes);
  Object.assign(element.style, style);
  element.append(...nodes(children));
  return element;
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** Give `parent` these children, reusing what is there, so that focus and selection survive. */
export function render(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  const { value } = fresh;
  const valueChanged = old.getAttribute("value") !== fresh.getAttribute("value");
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const wanted = fresh.getAttribute(name);
    if (wanted === old.getAttribute(name)) continue;
    // The content security policy allows styles through the CSSOM only.
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (wanted === null) old.removeAttribute(name);
    else old.setAttribute(name, wanted);
  }
  for (const name of PROPERTIES) if (name in old) old[name] = fresh[name];
  render(old, [...fresh.childNodes]);
  const typing = old.tagName === "INPUT" && old === document.activeElement;
  if ((valueChanged && !typing) || old.tagName === "SELECT") {
    if (old.value !== value) old.value = value;
  }
  return old;
}
