// Example documents: those on each side of a threshold, and those that each step removes.

const NUM_EXAMPLES = 3;

function exampleCard({ doc_id, url, title, excerpt, score, match }, hasScore) {
  return element(
    "details",
    element(
      "summary",
      hasScore && element("span.score", score === null ? "no score" : Number(score.toPrecision(6)).toString()),
      element("bdi.title", title || doc_id),
      element("bdi.url.muted", url),
      element("span.excerpt", { dir: "auto" }, excerpt),
    ),
    match && element("p.match", element("b", "Matches: "), element("bdi", match)),
    element("code.muted", doc_id),
  );
}

function exampleColumn(kind, title, documents) {
  const cards = documents.map((each) => exampleCard(each, true));
  const none = element("p.muted", "None among this page's examples.");
  return element(`div.column${kind}`, element("h4", title), cards.length ? cards : none);
}

/** For each bound of `rules`, the nearest documents on each side. Without rules, some low and some high ones. */
function thresholdExamples(group, term, rules) {
  const [index, round] = [group.about.columns.indexOf(term), group.rounding(term)];
  const documents = group.documents.map((each) => ({ ...each, score: each.values[index] }));
  if (!documents.length) return element("p.muted", "The documents could not be read, so there are no examples.");
  const nearest = (some, number) => {
    const distance = ({ score }) => (score === null ? Number.MAX_VALUE : Math.abs(score - number));
    return [...some].sort((a, b) => distance(a) - distance(b)).slice(0, NUM_EXAMPLES);
  };
  if (!rules.length) {
    const scored = documents.filter(({ score }) => score !== null);
    const { quantiles } = group.saved.signals[term];
    const around = (rank) => exampleColumn("", `Near p${rank}`, nearest(scored, quantiles[rank]));
    return quantiles && element("div.pair", around(5), around(95));
  }
  const kept = documents.filter(({ score }) => rules.every((rule) => holds(rule, score, round)));
  return rules.flatMap((rule) =>
    (rule.bounds.length ? rule.bounds : [null]).map((bound) => {
      const removed = documents.filter(({ score }) => !(bound ? meets(bound, score, round) : holds(rule, score)));
      const near = bound ? `, nearest to ${bound.number}` : "";
      const columns = [
        exampleColumn(".kept", `Passes${near}`, nearest(kept, bound?.number ?? 0)),
        exampleColumn(".removed", `Fails${near}`, nearest(removed, bound?.number ?? 0)),
      ];
      return element("div.pair", bound && sideOf(bound) === "low" ? columns.reverse() : columns);
    }),
  );
}

/** Some of the documents that each reason removes, for the reasons that have no threshold to look at. */
function stepExamples(group) {
  return group
    .savedCounts()
    .removals.filter(({ term, examples }) => !term && examples.length)
    .map(({ rule, documents, examples }) =>
      element(
        "div.column.removed",
        element("h4", element("code", rule), element("span.muted", ` removes ${plural(documents, "document")}`)),
        element(
          "div.three",
          examples.map((each) => exampleCard(each, false)),
        ),
      ),
    );
}
