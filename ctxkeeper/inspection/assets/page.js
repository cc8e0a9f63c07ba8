// Fills the page from the data that timeline.py recorded, and follows the chosen request and fact.

const MAX_FACT_ROWS = 200;
const SIDES = ["without", "with"];
const DELTA_STARS_SHOWN = 4;
const ROLE_NAMES = { user: "User", assistant: "Assistant", tool: "Tool result", system: "System message" };

const byId = (id) => document.getElementById(id);
const { texts, requests, facts, deltaStar, budget, inDollars } = JSON.parse(byId("data").textContent);
const last = requests.length - 1;
const unit = requests.every((request, index) => request.turn === index + 1) ? "Turn" : "Request";
const where = (test) => requests.flatMap((request, index) => (test(request) ? [index] : []));
const cuts = where((request) => request.cut !== null);
const changes = where((request) => request.edits.length);
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumSignificantDigits: 3 }).format;
const money = inDollars ? dollars : compact;
const restatements = (fact) => fact.standings.filter((standing) => standing[4]).map(([index]) => index);

let current = last;
let chosenFact = facts.find((fact) => fact.kind !== "system" && standingOf(fact, last)?.isNear.with) ?? facts[0];
const charts = {};

function standingOf(fact, index) {
  if (index < fact.standings[0][0] || index > fact.last) return null;
  let [low, high] = [0, fact.standings.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (fact.standings[middle][0] <= index) low = middle;
    else high = middle;
  }
  const [, before, after, whyNot] = fact.standings[low];
  const without = before === null ? null : requests[index].without.tokens - before;
  return {
    without,
    with: after === null ? null : requests[index].with.tokens - after,
    isNear: { without: without !== null && without <= deltaStar, with: whyNot === null },
    whyNot: whyNot === null ? "" : texts[whyNot],
  };
}

const distances = (fact, side) => requests.map((_, index) => standingOf(fact, index)?.[side] ?? null);
const highest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
const wording = (fact) => (fact.kind === "pinned" ? `${fact.key}: ${fact.text}` : fact.text);

function chart(id, options) {
  charts[id] = new Chart(byId(id), { count: requests.length, unit, format: compact, onPick: show, ...options });
  charts[id].point(current);
  return charts[id];
}

function drawDistances() {
  if (!chosenFact) return;
  const [without, kept] = SIDES.map((side) => distances(chosenFact, side));
  const limit = clamp(highest([...without, ...kept]) * 1.05, deltaStar * 1.3, deltaStar * DELTA_STARS_SHOWN);
  const plot = chart("distances", { limit, height: 250, label: "The chosen fact's distance, in tokens" });
  plot.band(deltaStar, "near");
  plot.uprights(cuts, "cut");
  plot.line(without, "without");
  plot.line(kept, "with");
  plot.dots(restatements(chosenFact).map((index) => [index, kept[index]]), "restated");
  const leaves = without.findIndex((distance) => distance > limit);
  if (leaves >= 0) plot.exit(leaves, `on to ${compact(highest(without))}`);
  plot.level(deltaStar, `Δ* = ${whole(deltaStar)}`);
  byId("distances").append(
    legend([
      ["without", "Without ctxkeeper"],
      ["with", "With ctxkeeper"],
      ["restated", "Restated"],
      ["cut", "Cut"],
    ]),
  );
  byId("chosen").textContent = wording(chosenFact);
}

function drawComparison(id, series, options) {
  const limit = Math.max(highest(series.without), highest(series.with)) * 1.1 || 1;
  const plot = chart(id, { limit, height: 210, ...options });
  plot.uprights(cuts, "cut");
  plot.line(series.without, "without");
  plot.line(series.with, "with");
  byId(id).append(legend([["without", "Without ctxkeeper"], ["with", "With ctxkeeper"], ["cut", "Cut"]]));
  return plot;
}

function drawSizeAndCost() {
  const sizes = (side) => requests.map((request) => request[side].tokens);
  const costs = (side, sum = 0) => requests.map((request) => (sum += request[side].cost));
  const plot = drawComparison("sizes", { without: sizes("without"), with: sizes("with") }, { label: "Prompt size" });
  if (budget < plot.limit) plot.level(budget, `budget = ${whole(budget)}`);
  drawComparison("costs", { without: costs("without"), with: costs("with") }, { label: "Cost so far", format: money });
}

function factRow(fact) {
  const choose = () => {
    chosenFact = fact;
    drawDistances();
    showFacts();
  };
  const standings = requests.map((_, index) => standingOf(fact, index));
  const strip = (side) => standings.map((standing) => standing && standing.isNear[side]);
  const origin = make("small", {}, fact.turn === null ? fact.kind : `${fact.kind}, turn ${fact.turn}`);
  const cells = { without: make("td"), with: make("td"), whyNot: make("small") };
  const name = make("td", {}, make("button", { dir: "auto" }, wording(fact)), origin, cells.whyNot);
  const history = make("td", {}, reachStrips(SIDES.map(strip)));
  return { ...cells, row: make("tr", { click: choose }, name, history, cells.without, cells.with) };
}

// Lists the facts of this request; a search also finds those of any other.
function showFacts() {
  if (!chosenFact) return;
  const sought = byId("filter").value.trim().toLowerCase();
  const found = facts.filter((fact) => (sought ? wording(fact).toLowerCase().includes(sought) : standingOf(fact, current)));
  const rows = found.slice(0, MAX_FACT_ROWS).map((fact) => {
    const standing = standingOf(fact, current);
    const cells = (fact.cells ??= factRow(fact));
    for (const side of SIDES) {
      const figure = standing && (standing[side] === null ? "absent" : whole(standing[side]));
      cells[side].textContent = standing ? `${figure} ${standing.isNear[side] ? "✓" : "✗"}` : "–";
      cells[side].className = standing ? (standing.isNear[side] ? "good" : "far") : "muted";
    }
    cells.whyNot.textContent = standing?.whyNot ? `Out of reach: ${standing.whyNot}.` : "";
    cells.row.classList.toggle("chosen", fact === chosenFact);
    return cells.row;
  });
  const body = byId("facts").querySelector("tbody");
  // Putting the same rows back would drop the keyboard's focus.
  if (rows.length !== body.rows.length || rows.some((row, at) => row !== body.rows[at])) body.replaceChildren(...rows);
  const limit = found.length > rows.length ? `, of which the first ${MAX_FACT_ROWS} are listed` : "";
  byId("listed").textContent = `${whole(found.length)} ${sought ? "found" : "tracked in this request"}${limit}`;
}

function mapOf(index) {
  const segments = [];
  for (const { map: [same, added] } of requests.slice(0, index + 1)) {
    segments.length = same;
    for (const segment of added) segments.push(segment);
  }
  return segments.map(([kind, source, tokens]) => {
    const label = {
      opening: "System prompt and tools",
      inserted: `Inserted by ${source}`,
      cleared: "Cleared or clamped tool text",
      archived: "Archived",
      original: ROLE_NAMES[source] ?? source,
    }[kind];
    return { label, tokens, style: kind === "original" && source === "user" ? "user" : kind };
  });
}

function showMap() {
  const request = requests[current];
  const all = mapOf(current);
  const sum = (style) => all.reduce((total, stretch) => total + (stretch.style === style) * stretch.tokens, 0);
  const history = [
    { style: "opening", label: "System prompt and tools", tokens: sum("opening") },
    { style: "archived", label: "History that ctxkeeper archives", tokens: sum("archived") },
    { style: "original", label: "History", tokens: request.without.tokens - sum("opening") - sum("archived") },
  ];
  const onPoint = ({ label, tokens }, distance) => {
    byId("pointed").textContent = `${label}: ${whole(tokens)} tokens, starting ${whole(distance)} from the end.`;
  };
  const bar = (title, stretches, { tokens, cached }) => [
    make("h3", {}, title, make("small", {}, `${whole(tokens)} tokens, ${whole(cached)} cached`)),
    requestBar(byId("map").clientWidth, stretches.filter((stretch) => stretch.tokens > 0), { cached, deltaStar, onPoint }),
  ];
  byId("map").replaceChildren(
    ...bar("As the app made it", history, request.without),
    ...bar("As ctxkeeper sends it", all.filter((stretch) => stretch.style !== "archived"), request.with),
    legend([
      ["opening", "System and tools"],
      ["original", "Original"],
      ["user", "Original, by the user"],
      ["inserted", "Inserted"],
      ["cleared", "Cleared"],
      ["archived", "Archived, so not sent"],
      ["cached", "Cached"],
    ]),
  );
  byId("pointed").textContent = "Point at a stretch to see what it is.";
}

const nameOf = (index) => `Turn ${whole(requests[index].turn)}${unit === "Turn" ? "" : `, request ${whole(index + 1)}`}`;

function editCard({ policy, action, reason, tokens, lines }) {
  const size = tokens ? `, ${tokens > 0 ? "+" : "−"}${whole(Math.abs(tokens))} tokens` : "";
  const text = lines.map((number) => texts[number]).join("\n");
  const title = make("h3", {}, policy, make("small", {}, action.replace("_", " ") + size));
  return make("div", { class: `edit by-${action}` }, title, make("p", {}, reason), text && make("pre", {}, text));
}

function showEdits() {
  const { cut, edits, remarks, newest: [speaker, words] } = requests[current];
  const since = cuts.findLast((index) => index <= current) ?? 0;
  const insertions = (index) => requests[index].edits.filter((edit) => edit.action === "insert");
  const earlier = changes.filter((index) => since <= index && index < current && insertions(index).length);
  const link = (index) => make("button", { click: () => show(index) }, nameOf(index));
  const note = (text) => make("p", { class: "muted" }, text);
  byId("edits").replaceChildren(
    make("div", { class: "edit" }, make("h3", {}, ROLE_NAMES[speaker]), make("p", { dir: "auto" }, words)),
    cut === null ? "" : make("div", { class: "edit by-cut" }, make("h3", {}, "Cut"), make("p", {}, cut)),
    ...edits.map(editCard),
    edits.length ? "" : note("ctxkeeper added nothing new to this request."),
    ...remarks.map((number) => note(texts[number])),
    earlier.length ? note("This request also carries the text that was added at:") : "",
    make("div", { class: "links" }, ...earlier.reverse().map(link)),
  );
}

function show(index) {
  current = clamp(index, 0, last);
  byId("request").value = current + 1;
  byId("position").textContent = nameOf(current);
  byId("earlier").disabled = !changes.some((change) => change < current);
  byId("later").disabled = !changes.some((change) => change > current);
  for (const plot of Object.values(charts)) plot.point(current);
  showFacts();
  showMap();
  showEdits();
}

function draw() {
  if (!byId("map").clientWidth) return; // in a hidden frame
  drawDistances();
  drawSizeAndCost();
  show(current);
}

byId("request").addEventListener("input", (event) => show(event.target.value - 1));
byId("earlier").addEventListener("click", () => show(changes.findLast((change) => change < current)));
byId("later").addEventListener("click", () => show(changes.find((change) => change > current)));
byId("filter")?.addEventListener("input", showFacts);
addEventListener("resize", draw);
draw();
