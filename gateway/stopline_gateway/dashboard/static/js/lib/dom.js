// Views describe their markup with `h`, and `render` brings the page in line with it. Nodes are updated
// in place, so focus, selection and scrolling outlive a live update. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/** `h("a.link.small", {href}, "text")`. Children may be nested lists; null and false are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = rest[0]?.constructor === Object;
  const { key, ...props } = hasProps ? rest.shift() : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Description(tag || "div", key, props, rest);
}

class Description {
  constructor(tag, key, props, children) {
    Object.assign(this, { tag, key, props, children });
  }
}

export function render(parent, children) {
  // A child without a key is known by its place, counting those left out, so it stays when others come and go.
  const wanted = [children]
    .flat(Infinity)
    .map((child, place) => [`${child?.tag}:${child?.key === undefined ? place : `=${child.key}`}`, child])
    .filter(([, child]) => child !== null && child !== undefined && child !== false && child !== "");
  const identities = new Set(wanted.map(([identity]) => identity));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const identity = described.get(node)?.identity;
    if (identities.has(identity) && !kept.has(identity)) kept.set(identity, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = kept.get(identity) ?? create(parent, child);
    kept.delete(identity);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (described.get(node)?.child === child) continue; // a view may keep a description that still holds
    if (child instanceof Description) update(node, child);
    else if (node.data !== String(child)) node.data = child;
    described.set(node, { identity, child });
  }
}

function create(parent, child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function update(element, { props, children }) {
  render(element, children); // first, because a select takes its value only from options it has
  const before = described.get(element)?.child.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (name === "value" && element.localName !== "option") element.value = value ?? "";
    else if (name === "style")
      element.style.cssText = value ?? ""; // the policy forbids the attribute
    else if (value === null || value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}
