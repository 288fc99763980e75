// A histogram with two thresholds to drag. A place on it is counted in bars, of which the outer two hold outliers.

const barsOf = ({ below, counts, above }) => [below, ...counts, above];

/** Heights from 0 to 1. One bar that dwarfs the others would hide them, so then it is the square root. */
function heightsOf(bars) {
  const tallest = Math.max(...bars);
  const isRooted = tallest > 0.4 * sum(bars);
  return { isRooted, heights: bars.map((count) => (count / tallest) ** (isRooted ? 0.5 : 1)) };
}

class Chart {
  /** `move(side, number)` hears of each drag, with null for a handle at its end. It returns false to refuse it. */
  constructor(term, signal, move) {
    Object.assign(this, { signal, move, edges: signal.histogram.edges, counts: barsOf(signal.histogram) });
    this.size = this.counts.length;
    this.step = signal.is_whole && this.edges.at(-1) - this.edges[0] < this.edges.length ? 1 : 0.5;
    const { isRooted, heights } = heightsOf(this.counts);
    this.bars = heights.map((height, index) =>
      element(height ? "div.bar" : "div", { "--height": height, title: this.describeBar(index) }),
    );
    this.sides = { low: this.makeSide(term, "low"), high: this.makeSide(term, "high") };
    const { low, high } = this.sides;
    this.otherBounds = element("div.other-bounds");
    const layers = [this.bars, low.zone, high.zone, this.otherBounds];
    const plot = element("div.plot", { onpointerdown: (event) => this.drag(event) }, layers);
    this.node = element(
      "div.chart",
      plot,
      element("div.sliders", low.slider, high.slider),
      element("div.ticks", { "aria-hidden": true }, this.ticks()),
      element(
        "p.legend.muted",
        element("span", `Heights: all ${plural(signal.documents, "score")}${isRooted ? ", square-root scale" : ""}`),
        element("span", "Colours, from the sample:", element("i.kept"), "kept", element("i"), "removed by any filter"),
      ),
    );
  }

  makeSide(term, side) {
    const slider = element("input", {
      id: `${side}-slider`,
      type: "range",
      min: 0,
      max: this.size,
      step: this.step,
      "aria-label": `${side === "low" ? "Lower" : "Upper"} threshold of ${term}`,
      oninput: () => this.slid(side),
    });
    return { slider, zone: element(`div.zone.${side}`), bound: undefined };
  }

  ticks() {
    const every = this.size > 30 ? 10 : this.size > 12 ? 5 : 1;
    const digits = (edge) => (edge ? Number(Math.abs(edge).toExponential().split("e")[0]) : 0);
    const candidates = [...this.edges.keys()].slice(0, every);
    const cost = (first) => {
      const chosen = this.edges.filter((_, index) => index % every === first);
      return sum(chosen.map((edge) => String(digits(edge)).length + digits(edge) / 100)) / chosen.length;
    };
    const first = candidates.sort((a, b) => cost(a) - cost(b))[0]; // the roundest numbers
    const offset = this.step === 1 ? 1.5 : 1; // where each bar is one number, its label goes under it
    const tick = (edge, index) => element("span", { "--at": (index + offset) / this.size }, compact(edge));
    return this.edges.map((edge, index) => index % every === first && tick(edge, index));
  }

  describeBar(index) {
    const [from, to] = [this.edges[index - 1], this.edges[index]];
    const range = [from !== undefined && `from ${brief(from)}`, to !== undefined && `under ${brief(to)}`];
    const count = this.counts[index];
    const share = percent(count, this.signal.documents);
    return `${range.filter(Boolean).join(", ")}: ${plural(count, "document")} (${share})`;
  }

  barOf(value) {
    const index = this.edges.findIndex((edge) => edge > value);
    return index < 0 ? this.size - 1 : index;
  }

  /** The bar of a whole number lies to its right, so "<= 3" and "> 3" cut at 4. */
  shift(bound) {
    return this.signal.is_whole && ["<=", ">"].includes(bound?.symbol) ? 1 : 0;
  }

  placeOf(bound) {
    const value = bound.number + this.shift(bound);
    const index = this.barOf(value);
    if (index === 0 || index === this.size - 1) return index + 0.5;
    return index + (value - this.edges[index - 1]) / (this.edges[index] - this.edges[index - 1]);
  }

  restingPlace(side) {
    const { bound } = this.sides[side];
    if (bound) return this.placeOf(bound);
    return side === "low" ? 0 : this.size;
  }

  slid(side) {
    const { slider, bound } = this.sides[side];
    const isOff = slider.valueAsNumber === (side === "low" ? 0 : this.size);
    const place = Math.min(Math.max(slider.valueAsNumber - 1, 0), this.edges.length - 1);
    const [from, to] = [this.edges[Math.floor(place)], this.edges[Math.ceil(place)]];
    const value = Number((from + (to - from) * (place % 1)).toPrecision(11));
    const number = this.signal.is_whole ? Math.round(value) - this.shift(bound) : value;
    this.sliding = side;
    const isAccepted = this.move(side, isOff ? null : number);
    this.sliding = null;
    if (!isAccepted) slider.value = this.restingPlace(side);
  }

  /** How far an arrow key in a field moves a threshold: the power of ten just below the width of its bar. */
  stepAt(value) {
    const index = Math.min(Math.max(this.barOf(value), 1), this.edges.length - 1);
    const step = 10 ** Math.floor(Math.log10((this.edges[index] - this.edges[index - 1]) * 1.001));
    return this.signal.is_whole ? Math.max(step, 1) : step;
  }

  /** A press anywhere on the bars takes hold of the nearer threshold. A finger there scrolls the page. */
  drag(event) {
    if (event.button || event.pointerType === "touch") return;
    const plot = event.currentTarget;
    const placeOf = ({ clientX }) => ((clientX - plot.getBoundingClientRect().left) / plot.clientWidth) * this.size;
    const distance = (side) => Math.abs(this.sides[side].slider.valueAsNumber - placeOf(event));
    const side = distance("low") < distance("high") ? "low" : "high";
    const follow = (moved) => {
      this.sides[side].slider.value = placeOf(moved);
      this.slid(side);
    };
    event.preventDefault();
    this.sides[side].slider.focus({ preventScroll: true });
    plot.setPointerCapture(event.pointerId);
    plot.onpointermove = plot.onpointerup = follow;
    plot.onlostpointercapture = () => (plot.onpointermove = plot.onpointerup = null);
  }

  /** Put the handles where a rule's bounds are. Without a rule, they rest at the ends. */
  showBounds(rule) {
    for (const [side, parts] of Object.entries(this.sides)) {
      const bound = (parts.bound = boundOn(rule, side));
      const place = this.restingPlace(side);
      // Rounding must not pull back the slider that is being moved, or an arrow key could never get past it.
      if (side !== this.sliding) parts.slider.value = place;
      parts.slider.setAttribute("aria-valuetext", bound ? `${bound.symbol} ${bound.number}` : "none");
      parts.slider.classList.toggle("off", !bound);
      parts.zone.hidden = !bound;
      parts.zone.style.setProperty("--at", place / this.size);
    }
  }

  /** Draw a dashed line for each threshold that the handles do not move. */
  showOtherBounds(bounds) {
    const line = (bound) => element("i", { "--at": this.placeOf(bound) / this.size });
    fill(this.otherBounds, bounds.filter(sideOf).map(line));
  }

  /** Colour the bars by the sample's `values` and `kept`. A bar that the sample misses is coloured by `rules` alone. */
  showFates(rules, values, kept) {
    const fates = this.bars.map(() => []);
    values.forEach((value, row) => value !== null && fates[this.barOf(value)].push(kept[row]));
    this.bars.forEach((bar, index) => {
      const value = this.edges[index - 1] ?? this.signal.quantiles[0];
      const here = fates[index].length ? fates[index] : [rules.every((rule) => holds(rule, value))];
      bar.style.setProperty("--kept-share", sum(here) / here.length);
    });
  }
}
