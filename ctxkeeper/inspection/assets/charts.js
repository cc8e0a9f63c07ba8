// Drawing. Chat text reaches the page only as text nodes, through `make` and `replaceChildren`.
"use strict";

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "text", "circle", "pattern"]);

function make(name, attributes = {}, ...children) {
  const node = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else node.setAttribute(key, value);
  }
  node.append(...children);
  return node;
}

const whole = new Intl.NumberFormat("en").format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function ticks(limit, most) {
  const rough = limit / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((digit) => digit * power >= rough);
  return Array.from({ length: Math.floor(limit / step + 1e-9) + 1 }, (_, index) => index * step);
}

function legend(entries) {
  const items = entries.map(([style, label]) => make("span", {}, make("i", { class: style }), label));
  return make("figcaption", {}, ...items);
}

// A chart with one value for each request. Values above `limit` run off the top.
class Chart {
  constructor(holder, { count, unit, limit, height, format, label, onPick }) {
    const width = holder.clientWidth;
    Object.assign(this, { count, limit, left: 46, right: width - 8, top: 10, bottom: height - 24 });
    const pick = (event) => {
      const share = (event.clientX - holder.getBoundingClientRect().left - this.left) / (this.right - this.left);
      if (event.type === "click" || event.buttons === 1) onPick(Math.round(share * (count - 1)));
    };
    const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label };
    this.drawing = make("svg", { ...frame, class: "chart", click: pick, mousemove: pick });
    for (const tick of ticks(limit, 4)) {
      this.add("path", { class: "grid", d: `M${this.left} ${this.y(tick)}H${this.right}` });
      this.add("text", { x: this.left - 6, y: this.y(tick) + 4, "text-anchor": "end" }, format(tick));
    }
    this.add("text", { x: this.left - 8, y: height - 6 }, `${unit} 1`);
    for (const tick of ticks(count, Math.min(count, width / 70))) {
      const x = this.x(tick - 1);
      const anchor = x > width - 20 ? "end" : "middle";
      if (x > this.left + 24 + unit.length * 8) this.add("text", { x, y: height - 6, "text-anchor": anchor }, whole(tick));
    }
    const area = `${this.left - 5} ${this.top} ${this.right - this.left + 10} ${this.bottom - this.top + 5}`;
    const [x, y, across, down] = area.split(" ");
    this.plot = this.add("svg", { viewBox: area, x, y, width: across, height: down });
    this.cursor = this.add("path", { class: "cursor" });
    holder.replaceChildren(this.drawing);
  }

  x(index) {
    return +(this.left + ((this.right - this.left) * index) / Math.max(1, this.count - 1)).toFixed(1);
  }

  y(value) {
    return +(this.bottom - ((this.bottom - this.top) * value) / this.limit).toFixed(1);
  }

  add(name, attributes, ...children) {
    return this.drawing.appendChild(make(name, attributes, ...children));
  }

  // A null leaves a gap.
  line(values, style) {
    const isDense = this.count > this.right - this.left;
    const steps = values.map((value, index) => {
      if (value === null) return "";
      const point = `${this.x(index)} ${this.y(value)}`;
      return index && values[index - 1] !== null ? `L${point}` : `M${point}h0`;
    });
    this.plot.append(make("path", { class: `line ${style}`, d: steps.join(""), "stroke-width": isDense ? 1.2 : 2 }));
  }

  dots(points, style) {
    const r = points.length * 12 > this.right - this.left ? 1.5 : 3.5;
    for (const [index, value] of points) {
      this.plot.append(make("circle", { class: style, cx: this.x(index), cy: this.y(value), r }));
    }
  }

  // So many that they would hide the chart become a fringe along its top.
  uprights(indices, style) {
    const isFringe = indices.length * 30 > this.right - this.left;
    const d = indices.map((index) => `M${this.x(index)} ${this.top}V${isFringe ? this.top + 7 : this.bottom}`);
    this.plot.append(make("path", { class: style, d: d.join("") }));
  }

  band(value, style) {
    const size = { width: this.right - this.left, height: this.bottom - this.y(value) };
    this.plot.append(make("rect", { class: style, x: this.left, y: this.y(value), ...size }));
  }

  level(value, label) {
    this.add("path", { class: "level", d: `M${this.left} ${this.y(value)}H${this.right}` });
    this.add("text", { class: "halo", x: this.right - 6, y: this.y(value) - 6, "text-anchor": "end" }, label);
  }

  // Says where a line goes after it runs off the top.
  exit(index, label) {
    const [shift, anchor] = this.x(index) > this.right - 90 ? [-40, "end"] : [8, "start"];
    this.add("text", { class: "halo without", x: this.x(index) + shift, y: this.top + 21, "text-anchor": anchor }, label);
  }

  point(index) {
    this.cursor.setAttribute("d", `M${this.x(index)} ${this.top}V${this.bottom + 4}`);
  }
}

// A stripe for each list of states, with a state for each request: within Δ*, beyond it, or null if untracked.
function reachStrips(stripes) {
  const runs = stripes.flatMap((states, row) => {
    const starts = [...states.keys()].filter((index) => !index || states[index] !== states[index - 1]);
    return starts.flatMap((x, run) => {
      const shape = { x, y: row * 8, width: (starts[run + 1] ?? states.length) - x, height: 6 };
      return states[x] === null ? [] : [make("rect", { class: states[x] ? "within" : "beyond", ...shape })];
    });
  });
  return make("svg", { viewBox: `0 0 ${stripes[0].length} 14`, preserveAspectRatio: "none", "aria-hidden": true }, ...runs);
}

// One request from its first token to its last. A stretch is { style, label, tokens }.
function requestBar(width, stretches, { cached, deltaStar, onPoint }) {
  const total = stretches.reduce((sum, stretch) => sum + stretch.tokens, 0) || 1;
  const x = (tokens) => +((width * tokens) / total).toFixed(1);
  const shapes = new Map();
  let end = 0;
  const ends = stretches.map(({ style, tokens }) => {
    const across = Math.max(x(end + tokens) - x(end), style === "inserted" ? 2 : 0.3);
    shapes.set(style, `${shapes.get(style) ?? ""}M${Math.min(x(end), width - across)} 20h${across}v30h-${across}z`);
    return (end += tokens);
  });
  const point = (event) => {
    const at = ((event.clientX - event.currentTarget.getBoundingClientRect().left) / width) * total;
    const index = ends.findIndex((tokens) => tokens >= at);
    if (index >= 0) onPoint(stretches[index], total - ends[index] + stretches[index].tokens);
  };
  const edge = x(Math.max(0, total - deltaStar));
  const layers = [...shapes].sort(([a], [b]) => (a === "inserted") - (b === "inserted"));
  return make(
    "svg",
    { viewBox: `0 0 ${width} 60`, role: "img", "aria-label": "A map of the request", pointermove: point, click: point },
    make("pattern", { id: "hatch", width: 6, height: 6, patternUnits: "userSpaceOnUse" },
      make("path", { class: "hatch", d: "M0 6L6 0M-1 1L1 -1M5 7L7 5" })),
    make("rect", { class: "near", x: edge, y: 0, width: width - edge, height: 50 }),
    ...layers.map(([style, d]) => make("path", { class: style, d })),
    make("rect", { class: "cached", x: 0, y: 53, width: x(cached), height: 5, rx: 2 }),
    make("path", { class: "level", d: edge ? `M${edge} 0V50` : "" }),
    make("text", { x: edge - 6, y: 14, "text-anchor": "end" }, edge > 70 ? "beyond Δ*" : ""),
    make("text", { x: edge + 6, y: 14 }, width - edge > 66 ? "within Δ*" : ""),
  );
}
