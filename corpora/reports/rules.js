// Rules as the page holds them. They mean what corpora/steps/conditions.py means.
//
// A rule that the page can edit is {term, bounds, wantsNull}, where a bound is {symbol, number}, and a rule without
// bounds is a test for null. Any other rule has no term, only the `name` under which the report counted it.
// Either kind may be limited to one `language`, and to one `source`.

const COMPARE = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
};
const MIRRORED = { "<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!=" };
const SYMBOLS = { low: [">=", ">"], high: ["<", "<="] };

/** "low" or "high", or undefined for == and !=. */
const sideOf = (bound) => Object.keys(SYMBOLS).find((side) => SYMBOLS[side].includes(bound.symbol));
const boundOn = (rule, side) => rule?.bounds.find((bound) => sideOf(bound) === side);

/** Whether a rule is a lower threshold, an upper one, or one of each. Only such a rule has handles on the chart. */
function isRange({ bounds = [] }) {
  return bounds.length > 0 && bounds.every(sideOf) && new Set(bounds.map(sideOf)).size === bounds.length;
}

/** The bounds of a range rule with the one on `side` replaced, or removed if `bound` is null. */
function withBound(rule, side, bound) {
  const sides = { low: boundOn(rule, "low"), high: boundOn(rule, "high"), [side]: bound };
  return [sides.low, sides.high].filter(Boolean);
}

/** Whether no number lies between a lower and an upper bound. */
function isEmptyRange([low, high]) {
  if (!high) return false;
  return low.number === high.number ? low.symbol === ">" || high.symbol === "<" : low.number > high.number;
}

/** `round` brings a limit to the precision of the column, as the library does. */
const meets = (bound, value, round = Number) => value !== null && COMPARE[bound.symbol](value, round(bound.number));

function holds(rule, value, round) {
  if (!rule.bounds.length) return (value === null) === rule.wantsNull;
  return rule.bounds.every((bound) => meets(bound, value, round));
}

function appliesTo(rule, group) {
  return (rule.language ?? group.language) === group.language && (rule.source ?? group.source) === group.source;
}

/** The rule as `--filter` takes it. */
function ruleText({ name, language, term, bounds, wantsNull }) {
  if (!term) return name;
  const scope = language ? `${language}: ` : "";
  if (!bounds.length) return `${scope}${term} is ${wantsNull ? "null" : "not null"}`;
  const before = bounds.length === 2 ? `${bounds[0].number} ${MIRRORED[bounds[0].symbol]} ` : "";
  return `${scope}${before}${term} ${bounds.at(-1).symbol} ${bounds.at(-1).number}`;
}
