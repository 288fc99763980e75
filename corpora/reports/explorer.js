// The list of signals, and the panel in which the rules on one signal are tried.

const PERCENTILES = [0, 1, 5, 10, 25, 50, 75, 90, 95, 99, 100];

/** Each word of the query must be somewhere in the term's name or its meaning. Matches in the name come first. */
function findTerms(terms, query) {
  const words = query.toLowerCase().split(/[\s_-]+/);
  const isIn = (text) => words.every((word) => text.toLowerCase().includes(word));
  const named = terms.filter(isIn);
  return [...named, ...terms.filter((term) => !named.includes(term) && isIn(`${term} ${meaningOf(term)}`))];
}

function signalList(group, query, show) {
  const { signals } = group.saved;
  const { addedTerms } = group.about;
  const sections = [
    ["Added by steps", addedTerms],
    ["Columns and your rules' terms", Object.keys(signals).filter((t) => !meaningOf(t) && !addedTerms.includes(t))],
    ...Object.entries(MEANINGS).map(([title, meanings]) => [
      title,
      Object.keys(meanings).filter((term) => term in signals && !addedTerms.includes(term)),
    ]),
  ];
  const entry = (term) => {
    const { histogram } = signals[term];
    const bars =
      histogram && heightsOf(barsOf(histogram)).heights.map((height) => element("i", { "--height": height }));
    return element(
      histogram ? "button" : "button.muted",
      { "data-term": term, title: term, onclick: () => show(term) },
      element("span.name", shortName(term)),
      bars ? element("span.spark", bars) : element("small", "no scores"),
    );
  };
  if (query.trim()) {
    const all = sections.flatMap(([, terms]) => terms);
    const found = findTerms(all, query);
    return found.length ? found.map(entry) : element("p.muted", "No signal matches.");
  }
  return sections.map(([title, terms]) => terms.length > 0 && [element("h3", title), terms.map(entry)]);
}

/** The handles and the fields edit one of the user's own rules, `edited`. If there is none, they make one. */
class Panel {
  /** `changed()` is called after each change to `choices`. */
  constructor(group, choices, term, changed) {
    Object.assign(this, { group, choices, term, changed, signal: group.saved.signals[term] });
    this.edited = this.ownRules().find(isRange);
    this.effect = element("p.effect");
    this.problem = element("p.problem", { id: "problem", role: "alert" });
    this.rules = element("div.rules");
    this.examples = element("div.examples");
    const size = group.saved.documents_read;
    this.numNulls = size - this.signal.documents;
    const unscored = `No score for ${percent(this.numNulls, size)} of the documents; any threshold removes those.`;
    this.nodes = [
      element("h3", element("code", term)),
      element("p.muted", [meaningOf(term), this.numNulls && unscored].filter(Boolean).join(" ")),
      this.signal.histogram ? this.makeThresholds() : [this.effect, this.rules],
      this.examples,
    ];
  }

  makeThresholds() {
    this.chart = new Chart(this.term, this.signal, (side, number) => this.drag(side, number));
    const showProblem = (text) => fill(this.problem, text);
    const field = (side) => new ThresholdField(side, this.chart, (bound) => this.setBound(side, bound), showProblem);
    this.fields = { low: field("low"), high: field("high") };
    const keep = element("div.keep", "Keep", this.fields.low.node, "and", this.fields.high.node, this.effect);
    return [this.chart.node, keep, this.problem, this.rules, this.quantiles()];
  }

  quantiles() {
    const labels = PERCENTILES.map((p) => ({ 0: "least", 100: "greatest" })[p] ?? `p${p}`);
    const cells = PERCENTILES.map((p) => this.signal.quantiles[p]).map((q) => element("td", { title: q }, brief(q)));
    const table = element("table.quantiles", headers(...labels), element("tbody", element("tr", cells)));
    return scrolling("Quantiles", table);
  }

  ownRules() {
    return this.choices.rules.filter((rule) => rule.term === this.term && appliesTo(rule, this.group));
  }

  /** Returns false where the handle would pass the other one. */
  drag(side, number) {
    const symbol = boundOn(this.edited, side)?.symbol ?? this.fields[side].select.value;
    return !this.setBound(side, number === null ? null : { symbol, number });
  }

  /** Set or remove one bound of the edited rule. Returns a problem, and changes nothing, if no score would pass. */
  setBound(side, bound) {
    const bounds = withBound(this.edited, side, bound);
    if (isEmptyRange(bounds)) {
      return `The lower threshold, ${bounds[0].number}, must be below the upper one, ${bounds[1].number}.`;
    }
    // A rule leaves the choices while its only number is being retyped. It comes back with its scope, and in its place.
    if (!this.edited) [this.edited, this.lastPlace] = [{ term: this.term }, undefined];
    this.edited.bounds = bounds;
    const place = this.choices.rules.indexOf(this.edited);
    if (place >= 0) this.lastPlace = place;
    if (!bounds.length) this.choices.remove(this.edited);
    else if (place < 0) this.choices.add(this.edited, this.group, this.lastPlace);
    this.changed();
    return null;
  }

  update({ kept, removals }) {
    const { group, term } = this;
    const rules = this.choices.rulesFor(group).filter((rule) => rule.term === term);
    this.chart?.showBounds(this.edited);
    this.chart?.showOtherBounds(rules.filter((rule) => rule !== this.edited).flatMap((rule) => rule.bounds));
    this.chart?.showFates(rules, group.column(term), kept);
    for (const [side, field] of Object.entries(this.fields ?? {})) field.update(boundOn(this.edited, side));
    fill(this.problem);
    fill(this.effect, rules.length ? this.describeEffect(removals) : this.chart && "Drag a handle, or type a number.");
    const ofRecipes = this.choices.recipes.flatMap((recipe) =>
      this.choices.data.recipes[recipe].filter((rule) => rule.term === term).map((r) => this.recipeChip(r, recipe)),
    );
    const own = this.ownRules().map((rule, place) => this.ownChip(rule, place));
    fill(this.rules, ofRecipes, own, this.addButtons());
    fill(this.examples, thresholdExamples(group, term, this.edited?.bounds.length ? [this.edited] : rules));
  }

  describeEffect(removals) {
    const rowsOf = (some) => new Set(some.flatMap(({ rows }) => rows));
    const here = [...rowsOf(removals.filter(({ term }) => term === this.term))];
    const elsewhere = rowsOf(removals.filter(({ term }) => term !== this.term));
    const share = (rows) => element("b", percent(rows.length, this.group.size));
    return ["Removes ", share(here), " of the sample, ", share(here.filter((row) => !elsewhere.has(row))), " alone"];
  }

  /** A button whose change redraws the buttons. Its successor gets the focus, or else the first control does. */
  button(selector, attributes, label, change) {
    const onclick = () => {
      change();
      this.changed();
      const successor = attributes.id && byId(attributes.id);
      (successor || this.fields?.low.select || this.rules.querySelector("button"))?.focus({ preventScroll: true });
    };
    return element(selector, { ...attributes, onclick }, label);
  }

  recipeChip(rule, recipe) {
    const unpack = () => {
      this.choices.unpackRecipe(recipe);
      this.edited = this.ownRules().find((each) => isRange(each) && ruleText(each) === ruleText(rule));
    };
    const title = `Replace ${recipe} by its rules, which you can then change or remove one by one`;
    return element(
      "span.chip.recipe",
      element("code", ruleText(rule)),
      element("span.muted", `in ${recipe}`),
      this.button("button.unpack", { title }, "Customize", unpack),
    );
  }

  ownChip(rule, place) {
    const { choices, group } = this;
    const isEdited = rule === this.edited;
    const remove = () => {
      choices.remove(rule);
      if (isEdited) this.edited = this.ownRules().find(isRange);
    };
    const scope = { id: `scope-${place}`, "aria-pressed": isLimitedTo(rule, group) };
    const canWiden = group.language || choices.canApply({ ...rule, source: null });
    const hasScopes = Object.keys(choices.data.groups).length > 1;
    return element(
      isEdited ? "span.chip.edited" : "span.chip",
      element("code", ruleText(rule)),
      this.chart && isRange(rule) && !isEdited && this.button("button.edit", {}, "Edit", () => (this.edited = rule)),
      hasScopes &&
        canWiden &&
        this.button("button.scope", scope, `${group.label} only`, () => choices.toggleScope(rule, group)),
      this.button("button.remove", { "aria-label": `Remove ${ruleText(rule)}` }, "Remove", remove),
    );
  }

  addButtons() {
    const { choices, group, term } = this;
    const own = this.ownRules();
    const nullTest = (wantsNull, label) => {
      const add = () => choices.add({ term, bounds: [], wantsNull }, group);
      return this.button(`button.add.${wantsNull ? "is-null" : "is-not-null"}`, {}, label, add);
    };
    const offersNullTests = this.numNulls > 0 && own.every(({ bounds }) => bounds.length);
    return [
      own.includes(this.edited) && this.button("button.add.another", {}, "Add a rule", () => (this.edited = undefined)),
      offersNullTests && [nullTest(true, "Keep if it is null"), nullTest(false, "Keep if it is not null")],
    ];
  }
}
