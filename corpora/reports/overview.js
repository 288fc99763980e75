// The heading, the totals, and the tables of removals, overlap and domains.

/** The data as the user named it, such as "Filter report: data/*.jsonl, c4". */
function describeData({ sources }) {
  const names = Object.values(sources).flatMap((source) => source.names);
  const shown = names.length > 4 ? [...names.slice(0, 3), `and ${names.length - 3} more`] : names;
  return `Filter report: ${shown.join(", ")}`;
}

function describeSelection({ sources, max_documents, seed, documents_read }, choices) {
  const [units, unitsRead] = [sum(sources.map((each) => each.units)), sum(sources.map((each) => each.units_read))];
  const documents = plural(documents_read, "document");
  const sampled = `a sample of ${documents}, from ${whole(unitsRead)} of ${plural(units, "unit")}`;
  const numFilters = choices.recipes.length + choices.rules.length;
  return [
    ...new Set(Object.values(choices.data.sources).map(({ words }) => words?.reading)),
    max_documents ? `${sampled} (--max-documents ${max_documents}, seed ${seed})` : documents,
    `made with ${numFilters ? plural(numFilters, "filter") : "no filters"}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** With --max-documents, even a full count says nothing exact of the whole source. */
const describeExact = () => (report.max_documents ? "exact for the documents read" : "exact");

/** Where an outcome's counts come from. */
function describeBasis({ counts, isSample, numUnjudged }) {
  const basis = isSample ? `from a sample of ${whole(counts.documents_read)}` : !numUnjudged && describeExact();
  const unjudged = numUnjudged && `later steps have not seen ${plural(numUnjudged, "document")}`;
  return [basis, unjudged].filter(Boolean).join(", ");
}

/** A share that is kept. It is an upper limit if the choices let in documents that the report's steps never saw. */
function describeShare(part, total, { isSample, numUnjudged }) {
  return `${numUnjudged ? "≤ " : isSample ? "≈ " : ""}${percent(part, total)}`;
}

const numMarked = (saved) => saved.documents_read - saved.documents_without_duplicate_marks;

function notices({ ledger }) {
  const skipped = Object.keys(ledger.skipped);
  return [
    Object.entries(ledger.files_skipped).map(([reason, number]) => `Files skipped, ${reason}: ${whole(number)}.`),
    skipped.length ? [`Something was skipped in ${plural(skipped.length, "file")}, such as ${skipped[0]}.`] : [],
    Object.entries(ledger.notes).map(([note, number]) => `${note[0].toUpperCase()}${note.slice(1)}: ${whole(number)}.`),
  ].flat();
}

function totals(saved, outcome) {
  const tile = (label, figure, detail) =>
    element("div.card", element("span.muted", label), element("strong", figure), element("small.muted", detail));
  const of = (part, total) => `${whole(part)} of ${whole(total)}`;
  const kept = (label, part, total) =>
    tile(label, describeShare(part, total, outcome), `${of(part, total)}, ${describeBasis(outcome)}`);
  const [{ counts }, marked] = [outcome, numMarked(saved)];
  return [
    tile("Documents read", whole(saved.documents_read), plural(saved.words_read, "word")),
    kept("Documents kept", counts.documents_kept, counts.documents_read),
    kept("Words kept", counts.words_kept, counts.words_read),
    marked > 0 &&
      tile(
        "Published duplicates",
        percent(saved.duplicates, marked),
        `${of(saved.duplicates, marked)}, ${describeExact()}`,
      ),
  ];
}

const headers = (...labels) =>
  element(
    "thead",
    element(
      "tr",
      labels.map((l) => element("th", { scope: "col" }, l)),
    ),
  );
const scrolling = (label, table) => element("div.scroll", { tabindex: 0, role: "region", "aria-label": label }, table);

function removals(counts, hasSteps, show) {
  if (!counts.removals.length) return element("p.muted", "Nothing yet. Switch on a recipe, or set a threshold.");
  const most = Math.max(...counts.removals.map((each) => each.documents));
  const cell = (part, total) => element("td", whole(part), element("small.muted", percent(part, total)));
  const name = ({ rule, term }) =>
    term ? element("button.link", { onclick: () => show(term) }, element("code", rule)) : element("code", rule);
  const rows = counts.removals
    .filter((each) => each.documents || each.rule !== "no signals")
    .sort((a, b) => b.documents - a.documents)
    .map((each) =>
      element(
        each.documents ? "tr" : "tr.muted",
        element("th", { scope: "row" }, name(each)),
        element("td.wide", meter(each.documents / most, each.documents_alone / most)),
        cell(each.documents, counts.documents_read),
        cell(each.words, counts.words_read),
        cell(each.documents_alone, counts.documents_read),
        cell(each.words_alone, counts.words_read),
      ),
    );
  const head = headers("Rule", "", "Documents", "Words", "Documents alone", "Words alone");
  const alone = "“Alone”, where a bar starts, is what nothing else removes.";
  const order = "A step or a benchmark judges only the documents that reached it when the report was made.";
  return [
    element("p.muted", hasSteps ? `${alone} ${order}` : alone),
    scrolling("What each rule removes", element("table.removals", head, element("tbody", rows))),
  ];
}

/** Null where fewer than two rules remove anything. */
function overlap({ removals, overlap }) {
  const active = [...removals.keys()].filter((i) => overlap[i][i]).sort((i, j) => overlap[j][j] - overlap[i][i]);
  if (active.length < 2) return null;
  const cell = (i, j) => {
    if (i === j) return element("td.own", { title: `${plural(overlap[i][i], "document")} in all` }, "–");
    const share = overlap[i][j] / overlap[i][i];
    const title = `${plural(overlap[i][j], "document")} in both “${removals[i].rule}” and “${removals[j].rule}”`;
    const label = share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
    return element("td", { title, "--share": share }, share ? label : "·");
  };
  const rows = active.map((i, place) => {
    const label = element("th", { scope: "row" }, element("b", `${place + 1}`), element("code", removals[i].rule));
    return element(
      "tr",
      label,
      active.map((j) => cell(i, j)),
    );
  });
  return [
    element("p.muted", "Of the documents that a row's rule removes, the share that the column's rule removes too."),
    scrolling(
      "Overlap between rules",
      element("table.overlap", headers("", ...active.map((_, place) => `${place + 1}`)), element("tbody", rows)),
    ),
  ];
}

/** Null for a source without addresses. */
function domains(saved) {
  if (!saved.domains_before.length) return null;
  const most = saved.domains_before[0].documents_read;
  const list = (title, entries, column) => {
    const rows = entries.map((each) =>
      element(
        "tr",
        element("th", { scope: "row", title: each.domain }, element("bdi", each.domain)),
        element("td.wide", meter(each.documents_read / most, each.documents_kept / most)),
        element("td", whole(each[column])),
        element("td.muted", percent(each.documents_kept, each.documents_read)),
      ),
    );
    const table = element("table.domains", headers("Domain", "", "Documents", "Kept"), element("tbody", rows));
    return element("div", element("h3", title), rows.length ? table : element("p.muted", "None."));
  };
  return [
    list("Before filtering", saved.domains_before, "documents_read"),
    list("After filtering", saved.domains_after, "documents_kept"),
  ];
}
