// Making elements and writing numbers. Strings only ever become text nodes, so text from the web stays text.

const byId = (id) => document.getElementById(id);

/** element("p.muted", {title: "..."}, "text", child). A name such as "--width" sets a style, "onclick" a listener. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const whole = (number) => number.toLocaleString("en");
const brief = (number) => number.toLocaleString("en", { maximumSignificantDigits: 4 });
const compact = (number) => number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 });
const plural = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** Only none is 0%, and only all is 100%. */
function percent(part, total) {
  const share = total ? (100 * part) / total : 0;
  if (share > 0 && share < 0.05) return "<0.1%";
  if (share < 100 && share >= 99.95) return ">99.9%";
  return `${share.toFixed(share % 100 ? 1 : 0)}%`;
}

/** A bar on a track, with a darker part within it. Both are shares of the track. */
const meter = (outer, inner) => element("span.meter", { "--outer": outer || 0, "--inner": inner || 0 });
