// The exact counts, which follow the filters that the report was made with.

function describeSelection({ selection, num_shards }, flags) {
  const { name, snapshots } = selection;
  const which = snapshots && (snapshots.length > 4 ? plural(snapshots.length, "snapshot") : snapshots.join(", "));
  const filters = flags.length > 3 ? plural(flags.length, "filter") : flags.join(" ") || "no filters";
  return [name, which, plural(num_shards, "shard"), `made with ${filters}`].filter(Boolean).join(" · ");
}

function notices({ ledger }) {
  const skipped = Object.keys(ledger.skipped);
  return [
    Object.entries(ledger.files_skipped).map(([reason, number]) => `Files skipped, ${reason}: ${whole(number)}.`),
    skipped.length ? [`Something was skipped in ${plural(skipped.length, "file")}, such as ${skipped[0]}.`] : [],
    Object.entries(ledger.notes).map(([note, number]) => `${note[0].toUpperCase()}${note.slice(1)}: ${whole(number)}.`),
  ].flat();
}

function totals(language) {
  const tile = (label, figure, detail) =>
    element("div.card", element("span.muted", label), element("strong", figure), element("small.muted", detail));
  const share = (label, part, total) => tile(label, percent(part, total), `${whole(part)} of ${whole(total)}, exact`);
  const marked = language.documents_read - language.documents_without_duplicate_marks;
  return [
    tile("Documents read", whole(language.documents_read), plural(language.words_read, "word")),
    share("Documents kept", language.documents_kept, language.documents_read),
    share("Words kept", language.words_kept, language.words_read),
    marked ? share("Published duplicates", language.duplicates, marked) : tile("Published duplicates", "?", "no marks"),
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

function removals(language, termOf, show) {
  if (!language.removals.length) {
    return element("p.muted", "This report was made without filters. Choose some above, and run it again with them.");
  }
  const most = Math.max(...language.removals.map((each) => each.documents));
  const cell = (part, total) => element("td", whole(part), element("small.muted", percent(part, total)));
  const name = ({ rule }) =>
    termOf(rule) ? element("button.link", { onclick: () => show(termOf(rule)) }, element("code", rule)) : rule;
  const rows = language.removals
    .filter((each) => each.documents || each.rule !== "no signals")
    .sort((a, b) => b.documents - a.documents)
    .map((each) =>
      element(
        each.documents ? "tr" : "tr.muted",
        element("th", { scope: "row" }, name(each)),
        element("td.wide", meter(each.documents / most, each.documents_alone / most)),
        cell(each.documents, language.documents_read),
        cell(each.words, language.words_read),
        cell(each.documents_alone, language.documents_read),
        cell(each.words_alone, language.words_read),
      ),
    );
  const head = headers("Rule", "", "Documents", "Words", "Documents alone", "Words alone");
  return [
    element("p.muted", "“Alone”, where a bar starts, is what no other rule removes: you get it back without this one."),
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

function domains(language) {
  const most = language.domains_before[0]?.documents_read;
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
    list("Before filtering", language.domains_before, "documents_read"),
    list("After filtering", language.domains_after, "documents_kept"),
  ];
}
