// What some choices do to one group's sample, in the shape of the saved report's exact counts.

const DROP_LIST_REASONS = ["near duplicate", "duplicate"];

/** One group: its exact counts as `saved`, its sample, and the documents that can be shown. */
class Group {
  constructor(name, report, data) {
    const saved = report.groups[name];
    Object.assign(this, { name, saved, source: saved.source, language: saved.language }, data.groups[name]);
    this.about = data.sources[saved.source];
    this.initial = new Choices(data);
    this.size = this.sample[0].length;
    this.label = saved.language ? name.replace(/\w+$/, LANGUAGE_NAMES[saved.language]) : name;
    if (name.startsWith("files")) this.label = this.about.names.length > 1 ? name : this.about.names[0];
  }

  /** One value for each document of the sample, or undefined if the column was not measured. */
  column(name) {
    return this.sample[this.about.columns.indexOf(name)];
  }

  /** As `column`, for one of RedPajama-V2's marks. A column of the user's that has the same name is no mark. */
  mark(name) {
    return this.about.marks.includes(name) ? this.column(name) : undefined;
  }

  rows(test) {
    return [...this.sample[0].keys()].filter(test);
  }

  /** How a limit is rounded before it is compared with this term. */
  rounding(term) {
    return this.about.float32Terms.includes(term) ? Math.fround : Number;
  }

  /** Everything that removes documents under these choices, each as {rule, term, rows}. `rule` is its name. */
  removals(choices) {
    const rules = choices.rulesFor(this);
    const [hasSignals, isDuplicate] = [this.mark("has_signals"), this.mark("is_duplicate")];
    const readsSignals = (rule) => rule.readsSignals ?? !this.about.addedTerms.includes(rule.term);
    const needsSignals = hasSignals && (this.about.stepsReadSignals || rules.some(readsSignals));
    const lacking = new Set(needsSignals ? this.rows((row) => !hasSignals[row]) : []);
    return [
      needsSignals && { rule: "no signals", rows: [...lacking] },
      ...rules.map((rule) => ({
        rule: ruleText(rule),
        term: rule.term,
        rows: this.failing(rule).filter((row) => !lacking.has(row)),
      })),
      choices.dedup.includes(this.source) && { rule: "duplicate", rows: this.rows((row) => isDuplicate[row]) },
      ...this.stepNames(choices).map((name) => ({ rule: name, rows: this.removedRows[name] })),
    ].filter(Boolean);
  }

  failing(rule) {
    if (!rule.term) return this.removedRows[rule.name] ?? [];
    const [values, round, metAll] = [this.column(rule.term), this.rounding(rule.term), this.column("met all steps")];
    // An added column is null for a document that never reached its step. That says nothing of what the step would add.
    const isAdded = this.about.addedTerms.includes(rule.term);
    const isUnknown = (row) => isAdded && values[row] === null && !metAll[row];
    return this.rows((row) => !holds(rule, values[row], round) && !isUnknown(row));
  }

  /** The reasons that the page takes as the report found them: those of steps, benchmarks and the drop list. */
  stepNames(choices) {
    const chosen = [
      "no signals",
      ...this.initial.rulesFor(this).map((rule) => rule.name),
      ...(this.about.dedup ? ["duplicate"] : []),
      ...(choices.usesDropList(this.source) ? [] : DROP_LIST_REASONS),
    ];
    return Object.keys(this.removedRows).filter((name) => !chosen.includes(name));
  }

  /** `counts` are of all the documents while the choices are the report's own, and otherwise of the sample. */
  outcome(choices) {
    const removals = this.removals(choices);
    const numReasons = this.sample[0].map(() => 0);
    for (const { rows } of removals) for (const row of rows) numReasons[row] += 1;
    const kept = numReasons.map((number) => number === 0);
    const isInitial = choices.judgesLike(this.initial, this);
    const metAll = this.column("met all steps");
    return {
      removals,
      kept,
      counts: isInitial ? this.savedCounts() : this.sampleCounts(removals, numReasons),
      isSample: !isInitial && this.size < this.saved.documents_read,
      /** The documents that these choices let through, but that some step never saw. */
      numUnjudged: this.rows((row) => kept[row] && !metAll[row]).length,
    };
  }

  savedCounts() {
    const terms = new Map(this.initial.rulesFor(this).map((rule) => [rule.name, rule.term]));
    return { ...this.saved, removals: this.saved.removals.map((each) => ({ ...each, term: terms.get(each.rule) })) };
  }

  sampleCounts(removals, numReasons) {
    const words = this.column("rps_doc_word_count");
    const wordsOf = (rows) => sum(rows.map((row) => Math.trunc(words[row])));
    const kept = this.rows((row) => numReasons[row] === 0);
    const sets = removals.map(({ rows }) => new Set(rows));
    return {
      documents_read: this.size,
      documents_kept: kept.length,
      words_read: wordsOf([...words.keys()]),
      words_kept: wordsOf(kept),
      removals: removals.map(({ rule, term, rows }) => {
        const alone = rows.filter((row) => numReasons[row] === 1);
        const counts = { documents: rows.length, words: wordsOf(rows) };
        return { rule, term, ...counts, documents_alone: alone.length, words_alone: wordsOf(alone) };
      }),
      overlap: removals.map(({ rows }) => sets.map((set) => rows.filter((row) => set.has(row)).length)),
    };
  }
}
