// The list of signals, and the panel in which one signal's thresholds are tried.

const PERCENTILES = [0, 1, 5, 10, 25, 50, 75, 90, 95, 99, 100];
const NUM_EXAMPLES = 3;

function signalList(signals, query, show) {
  const others = Object.keys(signals).filter((term) => !(term in MEANING_OF));
  const groups = [
    ["Your rules' own", others],
    ...Object.entries(MEANINGS).map(([g, terms]) => [g, Object.keys(terms)]),
  ];
  const matches = (term) => `${term} ${MEANING_OF[term] ?? ""}`.toLowerCase().includes(query.trim().toLowerCase());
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
  const entries = groups
    .map(([group, terms]) => [group, terms.filter(matches)])
    .flatMap(([group, terms]) => (terms.length ? [element("h3", group), ...terms.map(entry)] : []));
  return entries.length ? entries : element("p.muted", "No signal matches.");
}

class Panel {
  /** `changed()` is called after each change to `filters`. */
  constructor(report, filters, code, term, changed) {
    const language = report.languages[code];
    Object.assign(this, { filters, code, term, changed, signal: language.signals[term] });
    this.scope = null; // outlives a rule, which goes for a moment when its number is typed anew
    this.hasLanguages = Object.keys(report.languages).length > 1;
    this.chart = this.signal.histogram && new Chart(term, this.signal, (side, number) => this.move(side, number));
    this.fields = { low: this.makeField("low"), high: this.makeField("high") };
    this.effect = element("p.effect");
    this.rules = element("div.rules");
    this.examples = element("div.examples");
    const nulls = language.documents_read - this.signal.documents;
    const unscored = `No score for ${percent(nulls, language.documents_read)} of the documents; any threshold removes those.`;
    const keep = element("div.keep", "Keep", this.fields.low.node, "and", this.fields.high.node, this.effect);
    this.nodes = [
      element("h3", element("code", term)),
      element("p.muted", [MEANING_OF[term], nulls && unscored].filter(Boolean).join(" ")),
      this.chart ? [this.chart.node, keep, this.rules, this.quantiles(), this.examples] : [this.effect, this.rules],
    ];
  }

  move(side, number) {
    this.filters.setBound(this.code, this.term, side, number, this.scope);
    this.changed();
  }

  makeField(side) {
    const name = side === "low" ? "Lower" : "Upper";
    const input = element("input", { id: `${side}-number`, type: "number", step: "any", placeholder: "any" });
    const select = element(
      "select",
      SYMBOLS[side].map((symbol) => element("option", symbol)),
    );
    input.setAttribute("aria-label", `${name} threshold`);
    select.setAttribute("aria-label", `${name} comparison`);
    const read = () => {
      const number = Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : null;
      this.filters.setBound(this.code, this.term, side, number, this.scope);
      const bound = this.filters.bound(this.code, this.term, side);
      if (bound) bound.symbol = select.value;
      this.typing = input;
      this.changed();
      this.typing = null;
    };
    input.oninput = select.onchange = read;
    return { input, select, node: element("span.field", select, input) };
  }

  quantiles() {
    const labels = PERCENTILES.map((p) => ({ 0: "least", 100: "greatest" })[p] ?? `p${p}`);
    const cells = PERCENTILES.map((p) => this.signal.quantiles[p]).map((q) => element("td", { title: q }, brief(q)));
    const table = element("table.quantiles", headers(...labels), element("tbody", element("tr", cells)));
    return scrolling("Quantiles", table);
  }

  update(kept) {
    const { filters, code, term } = this;
    const [rules, values] = [filters.of(code, term), filters.column(code, term)];
    if (rules.length) this.scope = rules[0].language;
    const boundOf = (side) => filters.bound(code, term, side);
    this.chart?.update(boundOf, rules, values, kept);
    for (const [side, { input, select }] of Object.entries(this.fields)) {
      if (input !== this.typing) input.value = boundOf(side)?.number ?? "";
      select.value = boundOf(side)?.symbol ?? select.value;
    }
    const removed = percent(sum(values.map((value) => !rules.every((rule) => holds(rule, value)))), values.length);
    const alone = percent(sum(filters.kept(code, term)) - sum(kept), values.length);
    const hint = this.chart && "Drag a handle, or type a number.";
    const effect = ["Removes ", element("b", removed), " of the sample, ", element("b", alone), " alone"];
    fill(this.effect, rules.length ? effect : hint);
    fill(
      this.rules,
      rules.map((rule) => this.chip(rule)),
      !rules.length && element("span.muted", "No rule yet."),
    );
    fill(this.examples, this.exampleColumns(rules));
  }

  chip(rule) {
    const scope = () => {
      rule.language = rule.language ? null : this.code;
      this.changed();
      this.rules.querySelectorAll(".scope")[this.filters.of(this.code, this.term).indexOf(rule)].focus();
    };
    const remove = () => {
      this.filters.remove(rule);
      this.changed();
      this.chart?.sides.low.slider.focus();
    };
    const label = `${LANGUAGE_NAMES[this.code]} only`;
    return element(
      "span.chip",
      element("code", ruleText(rule)),
      this.hasLanguages && element("button.scope", { "aria-pressed": Boolean(rule.language), onclick: scope }, label),
      element("button", { "aria-label": `Remove ${ruleText(rule)}`, onclick: remove }, "Remove"),
    );
  }

  exampleColumns(rules) {
    const index = this.filters.data.columns.indexOf(this.term);
    const documents = this.filters.data.languages[this.code].documents.map((d) => ({ ...d, score: d.values[index] }));
    if (!documents.length) return element("p.muted", "The documents could not be read, so there are no examples.");
    const nearest = (some, number) => {
      const distance = ({ score }) => (score === null ? Number.MAX_VALUE : Math.abs(score - number));
      return [...some].sort((a, b) => distance(a) - distance(b)).slice(0, NUM_EXAMPLES);
    };
    if (!rules.length) {
      const scored = documents.filter(({ score }) => score !== null);
      const around = (p) => exampleColumn("", `Near p${p}`, nearest(scored, this.signal.quantiles?.[p]));
      return element("div.pair", around(5), around(95));
    }
    const kept = documents.filter(({ score }) => rules.every((rule) => holds(rule, score)));
    return rules.flatMap((rule) =>
      (rule.bounds.length ? rule.bounds : [null]).map((bound) => {
        const removed = documents.filter(({ score }) => !(bound ? meets(bound, score) : holds(rule, score)));
        const near = bound ? `, nearest to ${bound.number}` : "";
        const columns = [
          exampleColumn(".kept", `Passes${near}`, nearest(kept, bound?.number ?? 0)),
          exampleColumn(".removed", `Fails${near}`, nearest(removed, bound?.number ?? 0)),
        ];
        return element("div.pair", bound && sideOf(bound) === "low" ? columns.reverse() : columns);
      }),
    );
  }
}

function exampleColumn(kind, title, documents) {
  const card = ({ id, url, title, excerpt, score }) =>
    element(
      "details",
      element(
        "summary",
        element("span.score", score === null ? "no score" : Number(score.toPrecision(6)).toString()),
        element("bdi.title", title || "Untitled"),
        element("bdi.url.muted", url),
        element("span.excerpt", { dir: "auto" }, excerpt),
      ),
      element("code.muted", id),
    );
  const cards = documents.length ? documents.map(card) : element("p.muted", "None among this page's examples.");
  return element(`div.column${kind}`, element("h4", title), cards);
}
