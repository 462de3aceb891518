// Building the page. Text only ever enters as text nodes, so markup in data cannot run.

export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") setStyle(element, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  return fill(element, ...rest);
}

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false);
  element.replaceChildren(...shown);
  return element;
}

export function icon(path) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, line] = [make("svg"), make("path")];
  svg.setAttribute("viewBox", "0 0 24 24");
  line.setAttribute("d", path);
  svg.append(line);
  return svg;
}

export function toast(message) {
  document.querySelector(".toast")?.remove();
  const note = h(".toast", { role: "status", popover: "manual" }, message);
  document.body.append(note);
  note.showPopover();
  setTimeout(() => note.remove(), 5000);
}

// The page's security policy allows styles only through this interface.
function setStyle(element, style) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
}
