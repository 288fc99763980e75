// The choices as flags, as a whole `corpora build` command, and as `load_dataset` calls.
// invocation.py supplies the parts that the page does not change.

const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

/** The options that the choices set for one source. A rule on a column that a step adds has to follow that step. */
function chosenOptions(choices, name) {
  const { addedTerms, dropList } = choices.data.sources[name];
  const rules = choices.rulesOfSource(name);
  const isLate = (rule) => addedTerms.includes(rule.term);
  return {
    filters: [...choices.recipes, ...rules.filter((rule) => !isLate(rule)).map(ruleText)],
    dedup: choices.dedup.includes(name),
    steps: rules.filter(isLate).map(ruleText),
    exclude: choices.usesDropList(name) ? dropList.folders : [],
  };
}

/** The flags that decide which of one source's documents are kept. */
function cleaningFlags(choices, name) {
  const { filters, dedup, steps, exclude } = chosenOptions(choices, name);
  const flags = [
    ...filters.map((filter) => `--filter ${shellWord(filter)}`),
    dedup && "--dedup",
    choices.data.sources[name].words.cleaning,
    ...steps.map((step) => `--step ${shellWord(step)}`),
    ...exclude.map((folder) => `--exclude ${shellWord(folder)}`),
  ];
  return flags.filter(Boolean).join(" ");
}

/** A source's fixed options together with the chosen ones that are set. */
function merged(fixed, chosen) {
  const options = { ...fixed, ...chosen, steps: [...(fixed.steps ?? []), ...chosen.steps] };
  const isSet = ([name, value]) => !(name in chosen) || value === true || value.length > 0;
  return Object.fromEntries(Object.entries(options).filter(isSet));
}

/** The flags of all the sources, or null if they differ, or an option has no flag. */
function sharedFlags(choices) {
  const sources = Object.entries(choices.data.sources);
  if (!sources.every(([, { words }]) => words)) return null;
  const flags = sources.map(([name, { words }]) => `${words.reading} ${cleaningFlags(choices, name)}`.trim());
  const texts = new Set(flags);
  return texts.size === 1 ? [...texts][0] : null;
}

function commandText(choices) {
  const sources = Object.entries(choices.data.sources);
  const flags = sharedFlags(choices);
  if (flags !== null) {
    const names = sources.map(([, { words }]) => words.sources);
    return ["corpora build", ...names, flags, "--out build"].filter(Boolean).join(" ");
  }
  const mappings = sources.map(([name, { mapping }]) => merged(mapping, chosenOptions(choices, name)));
  return `printf %s ${shellWord(JSON.stringify(mappings))} | corpora build --sources /dev/stdin --out build`;
}

/** Only the cleaning flags, or the whole command where the sources do not share them. */
function flagsText(choices) {
  const texts = Object.entries(choices.data.sources).map(([name, { words }]) => words && cleaningFlags(choices, name));
  return texts.every((text) => text !== null && text === texts[0]) ? texts[0] : commandText(choices);
}

function pythonValue(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (value === null) return "None";
  if (Array.isArray(value)) return `[${value.map(pythonValue).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  const items = Object.entries(value).map(([key, each]) => `${JSON.stringify(key)}: ${pythonValue(each)}`);
  return `{${items.join(", ")}}`;
}

function pythonText(choices) {
  const sources = Object.entries(choices.data.sources);
  const calls = sources.map(([name, { call }], place) => {
    const keywords = Object.entries(merged(call.keywords, chosenOptions(choices, name)));
    const named = keywords.map(([key, value]) => `${key}=${pythonValue(value)}`);
    const words = [...call.positional.map(pythonValue), ...named];
    return `dataset${sources.length > 1 ? `_${place + 1}` : ""} = load_dataset(${words.join(", ")})`;
  });
  return ["from datasets import load_dataset", ...calls].join("\n");
}

const FORMS = {
  flags: { label: "Flags", text: flagsText },
  command: { label: "Command", text: commandText },
  python: { label: "Python", text: pythonText },
};
