// The filters that are being tried on the page. They mean what redpajama_v2/rules.py means.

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

const sideOf = (bound) => Object.keys(SYMBOLS).find((side) => SYMBOLS[side].includes(bound.symbol));
const meets = (bound, value) => value !== null && COMPARE[bound.symbol](value, bound.number);

function holds(rule, value) {
  return rule.bounds.length ? rule.bounds.every((bound) => meets(bound, value)) : (value === null) === rule.wantsNull;
}

function ruleText({ language, term, bounds, wantsNull }) {
  const scope = language ? `${language}: ` : "";
  if (!bounds.length) return `${scope}${term} is ${wantsNull ? "null" : "not null"}`;
  const before = bounds.length === 2 ? `${bounds[0].number} ${MIRRORED[bounds[0].symbol]} ` : "";
  return `${scope}${before}${term} ${bounds.at(-1).symbol} ${bounds.at(-1).number}`;
}

class Filters {
  constructor(data, selection) {
    this.data = data;
    this.selection = selection;
    this.reset();
  }

  reset() {
    this.rules = structuredClone(this.data.rules);
    this.dedup = this.selection.dedup;
  }

  get isChanged() {
    const texts = (rules) => rules.map(ruleText).sort().join();
    return this.dedup !== this.selection.dedup || texts(this.rules) !== texts(this.data.rules);
  }

  /** The rules that apply to a language, or only those on one term. */
  of(language, term) {
    return this.rules.filter((rule) => (rule.language ?? language) === language && rule.term === (term ?? rule.term));
  }

  /** The tightest bound on one side of a term, which is the one that decides. */
  bound(language, term, side) {
    const bounds = this.of(language, term).flatMap((rule) => rule.bounds.filter((each) => sideOf(each) === side));
    return bounds.sort((a, b) => (side === "low" ? b.number - a.number : a.number - b.number))[0];
  }

  /** Move a bound, make it, or with null remove it. A new one joins the rule that has the other side. */
  setBound(language, term, side, number, scope) {
    const rules = this.of(language, term);
    const bound = this.bound(language, term, side);
    if (bound && number !== null) {
      bound.number = number;
    } else if (bound) {
      const rule = rules.find((each) => each.bounds.includes(bound));
      rule.bounds = rule.bounds.filter((each) => each !== bound);
      if (!rule.bounds.length) this.remove(rule);
    } else if (number !== null) {
      // Beside a rule such as "== 0", a threshold would change nothing.
      for (const rule of rules) if (rule.bounds.length === 1 && rule.bounds[0].symbol === "==") this.remove(rule);
      const added = { symbol: SYMBOLS[side][0], number };
      const other = rules.find((each) => each.bounds.length === 1 && sideOf(each.bounds[0]));
      if (other) other.bounds[side === "low" ? "unshift" : "push"](added);
      else this.rules.push({ term, language: scope, wantsNull: false, bounds: [added] });
    }
  }

  remove(rule) {
    this.rules = this.rules.filter((each) => each !== rule);
  }

  hasRecipe(name) {
    const texts = this.rules.map(ruleText);
    return this.data.recipes[name].every((rule) => texts.includes(ruleText(rule)));
  }

  toggleRecipe(name) {
    const recipe = structuredClone(this.data.recipes[name]);
    const added = this.hasRecipe(name) ? [] : recipe;
    const texts = recipe.map(ruleText);
    this.rules = [...this.rules.filter((rule) => !texts.includes(ruleText(rule))), ...added];
  }

  /** A recipe whose rules are all there goes by its name. */
  flags() {
    const left = new Set(this.rules.map(ruleText));
    const names = Object.keys(this.data.recipes).filter((name) => {
      const texts = this.data.recipes[name].map(ruleText);
      return texts.every((text) => left.has(text)) && texts.every((text) => left.delete(text));
    });
    const filters = [...names, ...[...left].map((text) => `'${text}'`)];
    return [...filters.map((filter) => `--filter ${filter}`), ...(this.dedup ? ["--dedup"] : [])];
  }

  /** One value for each document of a language's sample. */
  column(language, name) {
    return this.data.languages[language].sample[this.data.columns.indexOf(name)];
  }

  /** Which documents of the sample are kept. With `except`, as if that term had no rules. */
  kept(language, except) {
    const rules = this.of(language).filter((rule) => rule.term !== except);
    const columns = rules.map((rule) => this.column(language, rule.term));
    const isDuplicate = this.column(language, "is_duplicate");
    const isNearDuplicate = this.column(language, "is_near_duplicate");
    return this.column(language, "has_signals").map(
      (hasSignals, row) =>
        !(this.dedup && isDuplicate[row]) &&
        !isNearDuplicate[row] &&
        rules.every((rule, index) => hasSignals && holds(rule, columns[index][row])),
    );
  }
}
