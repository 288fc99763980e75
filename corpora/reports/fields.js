// The field in which a threshold is typed. It is a text field, since a number field drops what it cannot read.

/** The {number} that a text stands for, which is null for an empty one, or else a {problem}. */
function readThreshold(text, quantiles) {
  const typed = text.trim().replace("−", "-");
  if (!typed) return { number: null };
  const rank = /^p(\d\d?|100)$/i.exec(typed)?.[1];
  if (rank) return { number: quantiles[Number(rank)] };
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(typed)) {
    return { problem: `${typed} can mean two numbers. Write ${typed.replace(",", "")} or ${typed.replace(",", ".")}.` };
  }
  const number = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(typed) ? Number(typed.replace(",", ".")) : NaN;
  if (Number.isFinite(number)) return { number };
  return { problem: "Write a number such as 0.25, or a percentile such as p30." };
}

class ThresholdField {
  /** `set(bound)` hears of each edit, with null for an empty field. It returns a problem if it refuses the bound. */
  constructor(side, chart, set, showProblem) {
    const name = side === "low" ? "Lower" : "Upper";
    Object.assign(this, { side, chart, set, showProblem });
    this.input = element("input", {
      id: `${side}-number`,
      type: "text",
      placeholder: "any",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: false,
      "aria-label": `${name} threshold`,
      "aria-describedby": "problem",
      oninput: () => this.read(),
      onfocus: () => (this.boundBefore = this.bound),
      onkeydown: (event) => this.stepOnArrow(event),
    });
    this.select = element(
      "select",
      { "aria-label": `${name} comparison`, onchange: () => this.read() },
      SYMBOLS[side].map((symbol) => element("option", symbol)),
    );
    this.node = element("span.field", this.select, this.input);
  }

  read() {
    const { number, problem: unreadable } = readThreshold(this.input.value, this.chart.signal.quantiles);
    this.isTyping = true;
    const problem = unreadable ?? this.set(number === null ? null : { symbol: this.select.value, number });
    // The first characters of a refused text may have been accepted, as the 1 of 1,000 is. Take those back.
    if (problem && document.activeElement === this.input) this.set(this.boundBefore ?? null);
    this.isTyping = false;
    this.input.setAttribute("aria-invalid", Boolean(problem));
    this.showProblem(problem);
  }

  stepOnArrow(event) {
    const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const start = this.bound?.number ?? this.chart.signal.quantiles[this.side === "low" ? 0 : 100];
    this.boundBefore = this.bound;
    this.input.value = Number((start + direction * this.chart.stepAt(start)).toPrecision(11));
    this.read();
  }

  /** Show a bound, unless it comes from what is being typed here. */
  update(bound) {
    this.bound = bound;
    if (this.isTyping) return;
    this.input.value = bound?.number ?? "";
    this.input.removeAttribute("aria-invalid");
    this.select.value = bound?.symbol ?? this.select.value;
  }
}
