// Puts the page together, and keeps it in step with the language, the signal and the filters that are chosen.

const report = JSON.parse(byId("report").textContent);
const data = JSON.parse(byId("explorer-data").textContent);
const filters = new Filters(data, report.selection);
const termOf = (text) => data.rules.find((rule) => rule.text === text)?.term;
let code, term, panel;

function showLanguage(chosen) {
  code = chosen;
  const language = report.languages[code];
  for (const button of byId("languages").children) button.setAttribute("aria-pressed", button.value === code);
  const open = (clicked) => {
    showSignal(clicked);
    byId("explorer").scrollIntoView();
    byId("signal").querySelector("input")?.focus({ preventScroll: true });
  };
  const shared = overlap(language);
  fill(byId("totals"), totals(language));
  fill(byId("removals"), removals(language, termOf, open));
  fill(byId("overlap"), shared);
  byId("overlap-section").hidden = !shared;
  fill(byId("domains"), domains(language));
  listSignals();
  const strictest = language.removals.filter((each) => termOf(each.rule)).sort((a, b) => b.documents - a.documents)[0];
  showSignal(term ?? termOf(strictest?.rule) ?? "rps_doc_word_count");
}

function listSignals() {
  fill(byId("signals"), signalList(report.languages[code].signals, byId("search").value, showSignal));
}

const signalButtons = () => [...byId("signals").querySelectorAll("button")];

function showSignal(chosen) {
  term = chosen;
  panel = new Panel(report, filters, code, term, update);
  fill(byId("signal"), panel.nodes);
  update();
  const [list, button] = [byId("signals"), signalButtons().find((each) => each.dataset.term === term)];
  const isInView = button?.offsetTop >= list.scrollTop && button.offsetTop + 30 <= list.scrollTop + list.clientHeight;
  if (button && !isInView) list.scrollTop = button.offsetTop - list.clientHeight / 2;
}

function update() {
  const kept = filters.kept(code);
  panel.update(kept);
  markSignals();
  showEstimate(kept);
  for (const button of byId("recipes").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.value ? filters.hasRecipe(button.value) : filters.dedup);
  }
  const flags = filters.flags();
  fill(byId("flags"), flags.length ? flags.join(" ") : element("span.muted", "No filters yet"));
  byId("copy").textContent = "Copy flags";
  byId("copy").disabled = !flags.length;
  byId("reset").disabled = !filters.isChanged;
}

/** The list is one stop for the Tab key, and the arrow keys move within it. */
function markSignals() {
  const buttons = signalButtons();
  const stop = buttons.find((button) => button.dataset.term === term) ?? buttons[0];
  for (const button of buttons) {
    button.tabIndex = button === stop ? 0 : -1;
    button.setAttribute("aria-current", button.dataset.term === term);
    button.classList.toggle("ruled", filters.of(code, button.dataset.term).length > 0);
  }
}

function showEstimate(kept) {
  const words = filters.column(code, "rps_doc_word_count");
  const [size, share] = [kept.length, sum(kept) / kept.length];
  const isAll = size === report.languages[code].documents_read;
  const wordShare = percent(sum(words.filter((_, row) => kept[row])), sum(words));
  const margin = 196 * Math.sqrt((share * (1 - share)) / size); // in points, at 95%
  byId("share").textContent = `${isAll ? "" : "≈ "}${percent(sum(kept), size)}`;
  byId("share-of").textContent = `of ${LANGUAGE_NAMES[code]} documents kept, ${wordShare} of words`;
  byId("basis").textContent = [
    isAll ? `from the sample, here all ${whole(size)}` : `from a sample of ${whole(size)}`,
    !isAll && margin >= 0.05 && `±${margin.toFixed(1)} points`,
    report.selection.exclude && (filters.isChanged ? "with the old filters' drop list" : "with the drop list"),
  ]
    .filter(Boolean)
    .join(", ");
}

async function copyFlags() {
  getSelection().selectAllChildren(byId("flags"));
  try {
    await navigator.clipboard.writeText(byId("flags").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    byId("copy").textContent = "Press Ctrl+C"; // a page served over plain HTTP has no clipboard
  }
}

function moveInList(event) {
  const buttons = signalButtons();
  const here = buttons.indexOf(event.target);
  const next = buttons[{ ArrowDown: here + 1, ArrowUp: here - 1, Enter: here < 0 ? 0 : undefined }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.click();
  next.focus();
}

const changing = (change) => () => {
  change();
  update();
};

byId("selection").textContent = describeSelection(report, filters.flags());
fill(byId("notices"), notices(report).length && element("p.notice", notices(report).join(" ")));
fill(
  byId("languages"),
  Object.keys(report.languages).map((value) =>
    element("button", { value, onclick: () => showLanguage(value) }, LANGUAGE_NAMES[value]),
  ),
);
fill(
  byId("recipes"),
  element("span.muted", "Recipes"),
  Object.entries(data.recipes).map(([value, rules]) => {
    const onclick = changing(() => filters.toggleRecipe(value));
    return element("button", { value, onclick, title: rules.map(ruleText).join("\n") }, value);
  }),
  element("button", { id: "dedup", onclick: changing(() => (filters.dedup = !filters.dedup)) }, "drop duplicates"),
);
byId("search").oninput = () => {
  listSignals();
  markSignals();
};
byId("search").parentElement.onkeydown = moveInList;
byId("copy").onclick = copyFlags;
byId("reset").onclick = changing(() => filters.reset());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
showLanguage(Object.keys(report.languages)[0]);
