// Puts the page together, and keeps it and the address in step with the group, the signal and the choices.

const report = JSON.parse(byId("report").textContent);
const data = JSON.parse(byId("explorer-data").textContent);
const groups = Object.keys(report.groups).map((name) => new Group(name, report, data));
const initialChoices = new Choices(data).save();
let choices, group, term, panel;
/** The choices from before the last Reset, until the user changes something. */
let undoable = null;
let isPointerDown = false;

// The address's fragment holds the state, so that it outlasts a reload and can be shared.

function readAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  const restored = state.has("choices") ? Choices.restore(data, state.get("choices")) : new Choices(data);
  const unusable = "The choices in this address do not fit this report, so the report's own are shown.";
  const messages = [!restored && unusable, ...notices(report)].filter(Boolean);
  fill(byId("notices"), messages.length > 0 && element("p.notice", messages.join(" ")));
  choices = restored ?? new Choices(data);
  term = state.get("signal");
  undoable = null;
  showGroup(groups.find(({ name }) => name === state.get("group")) ?? groups[0]);
}

function writeAddress() {
  if (isPointerDown) return; // browsers limit how often the address may change, so a drag is recorded at its end
  const state = new URLSearchParams({ group: group.name, signal: term });
  if (choices.save() !== initialChoices) state.set("choices", choices.save());
  try {
    if (location.hash !== `#${state}`) history.replaceState(null, "", `#${state}`);
  } catch {
    setTimeout(writeAddress, 1000); // Safari throws once that limit is reached, as it is by a key that is held down
  }
}

/** Reset makes an entry in the history, so that Back undoes it too. */
function resetOrUndo() {
  const before = choices.save();
  choices = undoable ? Choices.restore(data, undoable) : new Choices(data);
  undoable = undoable ? null : before;
  history.pushState(null, "", location.hash);
  showSignal(term);
}

function showGroup(chosen) {
  group = chosen;
  for (const button of byId("groups").children) button.setAttribute("aria-pressed", button.value === group.name);
  showSection("steps", stepExamples(group));
  showSection("domains", domains(group.saved));
  listSignals();
  const ruled = group.savedCounts().removals.filter((each) => each.term);
  const strictest = ruled.sort((a, b) => b.documents - a.documents)[0]?.term;
  showSignal(Object.hasOwn(group.saved.signals, term) ? term : (strictest ?? "rps_doc_word_count"));
}

function showSection(id, nodes) {
  byId(id).parentElement.hidden = !fill(byId(id), nodes).hasChildNodes();
}

function listSignals() {
  fill(byId("signals"), signalList(group, byId("search").value, showSignal));
}

const signalButtons = () => [...byId("signals").querySelectorAll("button")];

function showSignal(chosen) {
  term = chosen;
  panel = new Panel(group, choices, term, changed);
  fill(byId("signal"), panel.nodes);
  update();
  const [list, button] = [byId("signals"), signalButtons().find((each) => each.dataset.term === term)];
  const isInView = button?.offsetTop >= list.scrollTop && button.offsetTop + 30 <= list.scrollTop + list.clientHeight;
  if (button && !isInView) list.scrollTop = button.offsetTop - list.clientHeight / 2;
}

function openSignal(chosen) {
  showSignal(chosen);
  byId("explorer").scrollIntoView();
  byId("signal").querySelector("input")?.focus({ preventScroll: true });
}

function changed() {
  undoable = null;
  update();
}

function update() {
  const outcome = group.outcome(choices);
  panel.update(outcome);
  markSignals();
  showSwitches();
  showCounts(outcome);
  showEstimate(outcome);
  showCode();
  byId("reset").textContent = undoable ? "Undo reset" : "Reset";
  byId("reset").disabled = !undoable && choices.save() === initialChoices;
  writeAddress();
}

/** The list is one stop for the Tab key, and the arrow keys move within it. */
function markSignals() {
  const buttons = signalButtons();
  const stop = buttons.find((button) => button.dataset.term === term) ?? buttons[0];
  const ruled = new Set(choices.rulesFor(group).map((rule) => rule.term));
  for (const button of buttons) {
    button.tabIndex = button === stop ? 0 : -1;
    button.setAttribute("aria-current", button.dataset.term === term);
    button.classList.toggle("ruled", ruled.has(button.dataset.term));
  }
}

function showSwitches() {
  for (const button of byId("recipes").querySelectorAll("button[value]")) {
    button.setAttribute("aria-pressed", choices.recipes.includes(button.value));
  }
  const dropsDuplicates = choices.dedup.includes(group.source);
  byId("dedup").setAttribute("aria-pressed", dropsDuplicates);
  byId("dedup").hidden = !dropsDuplicates && !numMarked(group.saved);
  const others = choices.rules.filter((rule) => !rule.term && appliesTo(rule, group));
  const chip = (rule) => {
    const onclick = changing(() => choices.remove(rule));
    const remove = element("button", { "aria-label": `Remove ${rule.name}`, onclick }, "Remove");
    return element("span.chip", element("code", rule.name), remove);
  };
  byId("other-rules").hidden = !others.length;
  fill(byId("other-rules"), element("span.muted", "Your other rules"), others.map(chip));
}

function showCounts(outcome) {
  fill(byId("totals"), totals(group.saved, outcome));
  fill(byId("removals"), removals(outcome.counts, group.stepNames(choices).length > 0, openSignal));
  showSection("overlap", overlap(outcome.counts));
  for (const badge of document.querySelectorAll(".basis")) badge.textContent = describeBasis(outcome);
}

function showEstimate(outcome) {
  const { documents_read: size, documents_kept: kept, words_read, words_kept } = outcome.counts;
  const margin = outcome.isSample ? 196 * Math.sqrt((kept * (size - kept)) / size ** 3) : 0; // in points, at 95%
  const [{ dropList }, usesDropList] = [group.about, choices.usesDropList(group.source)];
  byId("share").textContent = describeShare(kept, size, outcome);
  byId("share-of").textContent = `kept of ${group.label}, ${percent(words_kept, words_read)} of words`;
  byId("basis").textContent = [
    describeBasis(outcome),
    margin >= 0.05 && `±${margin.toFixed(1)} points`,
    report.max_documents && outcome.isSample && "of the documents read",
    dropList && (usesDropList ? "with the drop list" : "without the drop list: its filters are off"),
  ]
    .filter(Boolean)
    .join(", ");
}

function showCode() {
  const text = FORMS[byId("form").value].text(choices);
  fill(byId("flags"), text || element("span.muted", "No filters yet"));
  byId("copy").textContent = "Copy";
  byId("copy").disabled = !text;
}

async function copyCode() {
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

function changing(change) {
  return () => {
    change();
    changed();
  };
}

function endDrag() {
  isPointerDown = false;
  writeAddress();
}

document.title = byId("title").textContent = describeData(data);
byId("selection").textContent = describeSelection(report, new Choices(data));
fill(
  byId("groups"),
  groups.length > 1 &&
    groups.map((each) => element("button", { value: each.name, onclick: () => showGroup(each) }, each.label)),
);
fill(
  byId("recipes"),
  element("span.muted", "Recipes"),
  Object.entries(data.recipes).map(([value, rules]) => {
    const onclick = changing(() => choices.toggleRecipe(value));
    return element("button", { value, onclick, title: rules.map(ruleText).join("\n") }, value);
  }),
  element("button", { id: "dedup", onclick: changing(() => choices.toggleDedup(group.source)) }, "drop duplicates"),
);
fill(
  byId("form"),
  Object.entries(FORMS).map(([value, { label }]) => element("option", { value }, label)),
);
byId("search").oninput = () => {
  listSignals();
  markSignals();
};
byId("search").parentElement.onkeydown = moveInList;
byId("form").onchange = showCode;
byId("copy").onclick = copyCode;
byId("reset").onclick = resetOrUndo;
byId("signal").addEventListener("pointerdown", ({ target }) => (isPointerDown = Boolean(target.closest(".chart"))));
addEventListener("pointerup", endDrag);
addEventListener("pointercancel", endDrag);
addEventListener("hashchange", readAddress);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
readAddress();
