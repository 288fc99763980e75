// What the user has chosen: recipes, rules of their own, and the sources whose published duplicates are dropped.
// A recipe stays whole until the user turns it into rules, so no control changes anything but what it names.

class Choices {
  /** The choices that the report was made with. `data` is what page.py's `explorer_data` returns. */
  constructor(data) {
    const sources = Object.entries(data.sources);
    const isShared = (rule) => sources.every(([, { rules }]) => rules.some(({ name }) => name === rule.name));
    this.data = data;
    this.recipes = [...data.chosenRecipes];
    this.rules = sources.flatMap(([source, { rules }], place) =>
      structuredClone(rules).flatMap((rule) => {
        if (!isShared(rule)) return [{ ...rule, source }];
        return place === 0 ? [rule] : [];
      }),
    );
    this.dedup = sources.filter(([, { dedup }]) => dedup).map(([name]) => name);
  }

  /** The choices in a text that `save` wrote, or null if this report cannot apply them. */
  static restore(data, text) {
    const choices = new Choices(data);
    try {
      const { recipes, rules, dedup } = JSON.parse(text);
      // The text comes from a link and ends up in a shell command, so only known names and numbers are let through.
      const isValid =
        recipes.every((name) => Object.keys(data.recipes).includes(name)) &&
        dedup.every((name) => data.sources[name].marks.includes("is_duplicate")) &&
        rules.every((rule) => choices.canApply(rule));
      return isValid ? Object.assign(choices, { recipes, rules, dedup }) : null;
    } catch {
      return null;
    }
  }

  save() {
    const rules = this.rules.map(({ name, ...rule }) => (rule.term ? rule : { name, ...rule }));
    return JSON.stringify({ recipes: this.recipes, rules, dedup: this.dedup }, (_, value) => value ?? undefined);
  }

  canApply(rule) {
    const sources = rule.source ? [this.data.sources[rule.source]] : Object.values(this.data.sources);
    if (!rule.term) return sources.every(({ rules }) => rules.some(({ name }) => name === rule.name));
    return (
      sources.every(({ columns }) => columns.includes(rule.term)) &&
      (!rule.language || Object.keys(LANGUAGE_NAMES).includes(rule.language)) &&
      rule.bounds.length <= 2 &&
      rule.bounds.every(({ symbol, number }) => Object.keys(COMPARE).includes(symbol) && Number.isFinite(number))
    );
  }

  /** The rules that apply to a group, each once. Those of a recipe carry its name as `recipe`. */
  rulesFor(group) {
    const ofRecipes = this.recipes.flatMap((recipe) => this.data.recipes[recipe].map((rule) => ({ ...rule, recipe })));
    const rules = [...ofRecipes, ...this.rules.filter((rule) => appliesTo(rule, group))];
    return [...new Map(rules.map((rule) => [ruleText(rule), rule])).values()];
  }

  /** The user's own rules for one source, in any language. */
  rulesOfSource(source) {
    return this.rules.filter((rule) => (rule.source ?? source) === source);
  }

  /** A drop list holds only while the filters that it was made with stay on. A build would refuse it otherwise. */
  usesDropList(source) {
    const { dropList } = this.data.sources[source];
    if (!dropList) return false;
    const rules = [...this.recipes.flatMap((name) => this.data.recipes[name]), ...this.rulesOfSource(source)];
    const texts = new Set(rules.map(ruleText));
    const hasRules = dropList.rules.every((rule) => texts.has(ruleText(rule)));
    return hasRules && (!dropList.dedup || this.dedup.includes(source));
  }

  /** Whether a group's documents are judged by the same rules under both choices. */
  judgesLike(other, group) {
    const summary = (choices) => [
      choices.rulesFor(group).map(ruleText).sort(),
      choices.dedup.includes(group.source),
      choices.usesDropList(group.source),
    ];
    return JSON.stringify(summary(this)) === JSON.stringify(summary(other));
  }

  toggleRecipe(name) {
    this.recipes = toggled(this.recipes, name);
  }

  toggleDedup(source) {
    this.dedup = toggled(this.dedup, source);
  }

  /** Replace a recipe by its rules, which can then be edited. */
  unpackRecipe(name) {
    const present = this.rules.filter((rule) => !rule.source).map(ruleText);
    this.recipes = this.recipes.filter((each) => each !== name);
    this.rules.push(...structuredClone(this.data.recipes[name]).filter((rule) => !present.includes(ruleText(rule))));
  }

  /** Add a rule for every source, or for the group's own if the others lack its term. */
  add(rule, group, place = this.rules.length) {
    if (!this.canApply(rule)) rule.source = group.source;
    this.rules.splice(place, 0, rule);
  }

  remove(rule) {
    this.rules = this.rules.filter((each) => each !== rule);
  }

  /** Limit a rule to one group, or lift that limit as far as the sources allow. */
  toggleScope(rule, group) {
    const hasSeveralSources = Object.keys(this.data.sources).length > 1;
    if (isLimitedTo(rule, group)) {
      rule.language = null;
      if (this.canApply({ ...rule, source: null })) rule.source = null;
    } else {
      rule.language = group.language;
      rule.source = hasSeveralSources ? group.source : null;
    }
  }
}

const isLimitedTo = (rule, group) => Boolean(group.language ? rule.language : rule.source);
const toggled = (names, name) => (names.includes(name) ? names.filter((each) => each !== name) : [...names, name]);
