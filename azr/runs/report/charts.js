"use strict";

const runs = JSON.parse(document.getElementById("data").textContent);
const COLOURS = ["#3b82d6", "#e8833a", "#2fa878", "#c65cb5", "#b39b1c", "#7f72e0", "#d9534f", "#7a8799"];
const DASHES = ["solid", "dash", "dot"];
const PERCENT = { tickformat: ".0%", rangemode: "tozero" };

// The section, the title, the metrics (whose groups name the lines), and the axis.
const CURVES = [
  ["learning", "Right answers in training", /^(?:solve\/)?([^/]+)\/correct$/, PERCENT],
  ["learning", "The chance of writing a label, before learning it", /^solve\/(.+)\/likelihood$/, PERCENT],
  ["learning", "Majority votes", /^solve\/.+\/(has_majority|vote_right)$/, PERCENT],
  ["learning", "The solver's reward", /^(?:solve\/)?([^/]+)\/reward$/],
  ["learning", "The proposer's reward", /^propose\/(.+)\/reward$/],
  ["learning", "Supervised loss", /^learner\/(supervised)_loss$/],
  ["learning", "Tool calls and invalid turns", /^tools\/(calls|invalid_turns)$/],
  ["learning", "The portion that hints reveal", /^hints\/(portion)$/, PERCENT],
  ["inventing", "Valid proposals", /^propose\/(.+)\/valid$/, PERCENT],
  ["inventing", "New and trivial proposals", /^propose\/(novelty|trivial)$/, PERCENT],
  ["inventing", "Live size of a new task", /^propose\/(program_size)$/, { rangemode: "tozero" }],
  ["inventing", "Proposals that are grown, or on their topic", /^propose\/(grown|on_topic)$/, PERCENT],
  ["inventing", "Distinct program shapes", /^buffer\/(.+)\/shapes$/],
  ["health", "Entropy", /^learner\/(entropy)$/, { rangemode: "tozero" }],
  ["health", "Reply length, in tokens", /^((?:propose|solve)\/.+|dataset)\/tokens$/, { rangemode: "tozero" }],
  ["health", "Replies that were cut off", /^((?:propose|solve)\/.+|dataset)\/cut_off$/, PERCENT],
  ["health", "Gradient norm", /^(learner|critic)\/grad_norm$/, { rangemode: "tozero" }],
];

const OURS = /^(step$|(perf|eval|learner|critic|sampler|propose|proposer|solve|buffer|rejected|sandbox|hints|tools|frame|dataset|supervised|kl)\/)/;
const MOST_OWN_CHARTS = 24;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children); // strings become text
  return made;
}

// Plotly reads some markup in its labels.
const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("%{", "% {");
const unlabel = (text) => text.replaceAll("&lt;", "<").replaceAll("&amp;", "&");
const colour = (number) => COLOURS[number % COLOURS.length];
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;

// An arm is the runs that differ only in their seed. Charts show its mean, with a band over the seeds.
const arms = [...new Set(runs.map((run) => run.arm))].map((name) => ({ name, runs: runs.filter((run) => run.arm === name) }));
const hasSeeds = arms.some((arm) => arm.runs.length > 1);
const runName = (run) => (hasSeeds ? `${run.arm}, seed ${run.seed}` : run.arm);
const BAND = hasSeeds ? " Lines are means over the seeds, and bands their range." : "";

// From each run's [steps, values] to a line of their mean, over the steps that all of them have.
function overSeeds(curves, line, name) {
  const byStep = curves.map(([steps, values]) => new Map(steps.map((step, index) => [step, values[index]])));
  const x = curves[0][0].filter((step) => byStep.every((curve) => curve.has(step)));
  const along = (pick) => x.map((step) => pick(byStep.map((curve) => curve.get(step))));
  const trace = { x, y: along(mean), line, name, legendgroup: name, mode: x.length > 1 ? "lines" : "markers" };
  if (curves.length < 2) return [trace];
  const edge = { x, mode: "lines", line: { width: 0 }, legendgroup: name, showlegend: false, hoverinfo: "skip" };
  const low = { ...edge, y: along((values) => Math.min(...values)) };
  const high = { ...edge, y: along((values) => Math.max(...values)), fill: "tonexty", fillcolor: `${line.color}30` };
  return [low, high, trace];
}

function matching(run, pattern) {
  return Object.entries(run.series).flatMap(([name, values]) => {
    const match = name.match(pattern);
    return match ? [[match[1], ...values]] : [];
  });
}

// Charts are drawn as they come into view or are printed, and again when the colour scheme changes.
const drawers = new Map();
const watcher = new IntersectionObserver(
  (entries) =>
    entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => {
      watcher.unobserve(target);
      drawers.get(target)();
    }),
  { rootMargin: "400px" },
);
matchMedia("(prefers-color-scheme: dark)").onchange = () => drawers.forEach((_, plot) => watcher.observe(plot));
onbeforeprint = () => drawers.forEach((draw) => draw());

// Plotly's own legend would cover a narrow chart, and cut long names off.
function legend(traces) {
  const named = traces.filter((trace) => trace.name && trace.showlegend !== false);
  const keys = named.map(({ name, line, marker }) => {
    const sample = element("i", "");
    const dash = line?.dash ?? "solid";
    sample.style.borderTop = `3px ${dash === "solid" ? dash : dash === "dot" ? "dotted" : "dashed"} ${(line ?? marker).color}`;
    return element("span", "", sample, unlabel(name));
  });
  return element("p", "legend", ...(keys.length > 1 ? keys : []));
}

function chart(section, title, note, traces, { xaxis, yaxis, keys = traces, ...more } = {}) {
  if (!traces.length) return;
  const plot = element("div", "plot");
  const card = element("div", "card", element("h3", "", title), element("p", "note", note), legend(keys), plot);
  document.querySelector(`#${section} > .grid`).append(card);
  drawers.set(plot, () => {
    const style = getComputedStyle(document.body);
    const axis = { gridcolor: style.getPropertyValue("--line"), zeroline: false, automargin: true };
    const layout = {
      margin: { l: 8, r: 8, t: 8, b: 8 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { color: style.getPropertyValue("--faint"), family: "system-ui, sans-serif", size: 12 },
      showlegend: false,
      xaxis: { ...axis, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...more,
    };
    Plotly.react(plot, traces, layout, { displayModeBar: false, responsive: true });
  });
  watcher.observe(plot);
}

function stepAxis(traces) {
  const last = Math.max(...traces.map((trace) => trace.x.at(-1) ?? 0));
  return { title: { text: "step", standoff: 4 }, ...(last < 8 ? { dtick: 1 } : {}) };
}

function withIntervals(points, line, name) {
  const [steps, scores] = [0, 1].map((index) => points.map((point) => point[index]));
  const error_y = {
    array: points.map(([, score, , high]) => high - score),
    arrayminus: points.map(([, score, low]) => score - low),
    thickness: 1,
  };
  const curve = { x: steps, y: scores, error_y, line, name, mode: "lines+markers" };
  const baseline = {
    x: [0, steps.at(-1)], y: [scores[0], scores[0]], line: { ...line, dash: "dot", width: 1 },
    mode: "lines", showlegend: false, hoverinfo: "skip",
  };
  return steps[0] === 0 ? [curve, baseline] : [curve];
}

function benchmarkChart(name) {
  const traces = arms.flatMap((arm, number) => {
    const scored = arm.runs.map((run) => run.benchmarks[name]).filter(Boolean);
    if (!scored.length) return [];
    const line = { color: colour(number) };
    if (!hasSeeds) return withIntervals(scored[0], line, label(arm.name));
    const curves = scored.map((points) => [0, 1].map((index) => points.map((point) => point[index])));
    return overSeeds(curves, line, label(arm.name));
  });
  const layout = { xaxis: stepAxis(traces), yaxis: { ticksuffix: "%", rangemode: "tozero" } };
  const note = hasSeeds ? `pass@1.${BAND}` : "pass@1 with 95% intervals. The dotted line is step 0.";
  chart("learning", name, note, traces, layout);
}

function curveChart(section, title, pattern, yaxis) {
  const parts = [...new Set(runs.flatMap((run) => matching(run, pattern).map(([part]) => part)))].sort();
  const window = Math.ceil(Math.max(...runs.map((run) => run.series.step?.[0].length ?? 0)) / 12) || 1;
  const smoothed = (values) => values.map((_, index) => mean(values.slice(Math.max(0, index + 1 - window), index + 1)));
  const traces = arms.flatMap((arm, number) =>
    parts.flatMap((part, place) => {
      const curves = arm.runs.flatMap((run) => matching(run, pattern)).filter(([own]) => own === part);
      if (!curves.length) return [];
      const name = label([arms.length > 1 && arm.name, parts.length > 1 && part].filter(Boolean).join(": ") || part);
      const line = arms.length > 1 ? { color: colour(number), dash: DASHES[place % DASHES.length] } : { color: colour(place) };
      return overSeeds(curves.map(([, steps, values]) => [steps, smoothed(values)]), line, name);
    }),
  );
  const note = window > 1 ? `The mean of the last ${window} steps.` : "By step.";
  // A key for each arm and each part is shorter than one for each of their pairs.
  const colours = arms.map((arm, number) => ({ name: label(arm.name), line: { color: colour(number) } }));
  const dashes = parts.map((part, place) => ({ name: label(part), line: { color: "currentColor", dash: DASHES[place % DASHES.length] } }));
  const keys = arms.length > 1 && parts.length > 1 ? [...colours, ...dashes] : traces;
  chart(section, title, note + BAND, traces, { xaxis: stepAxis(traces), yaxis, keys });
}

function totalsChart(section, title, note, pattern, unit = 1) {
  const traces = arms.flatMap((arm, number) => {
    const totals = new Map(); // for each part, the mean over the arm's runs
    for (const [part, , values] of arm.runs.flatMap((run) => matching(run, pattern))) {
      totals.set(label(part), (totals.get(label(part)) ?? 0) + sum(values) / unit / arm.runs.length);
    }
    const [y, x] = [[...totals.keys()], [...totals.values()]];
    const bars = { type: "bar", orientation: "h", x, y, name: label(arm.name), marker: { color: colour(number) } };
    return totals.size ? [bars] : [];
  });
  chart(section, title, note, traces, { yaxis: { type: "category", categoryorder: "total ascending", dtick: 1, ticksuffix: " " } });
}

function showStudy({ tables, notes }) {
  const row = (tag) => (cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const shown = tables.map(([heading, ...rows]) => element("table", "", row("th")(heading), ...rows.map(row("td"))));
  document.querySelector("#arms .card").append(...shown, ...notes.map((note) => element("p", "note", note)));
  document.getElementById("arms").hidden = false;
}

document.title = `${arms.map((arm) => arm.name).join(", ")} · azr report`;
const study = JSON.parse(document.getElementById("study").textContent);
if (study.tables?.length) showStudy(study);
document.getElementById("runs").classList.toggle("grid", runs.length > 2);
for (const run of runs) {
  const card = element("div", "card", element("h3", "", runName(run)), element("p", "note", run.facts.join(" · ")));
  card.append(...[...run.verdicts, run.climb].filter(Boolean).map(({ kind, text }) => element("p", kind, text)));
  card.append(...run.warnings.map((text) => element("p", "warning", `⚠ ${text}`)));
  document.getElementById("runs").append(card);
}
new Set(runs.flatMap((run) => Object.keys(run.benchmarks))).forEach(benchmarkChart);
CURVES.forEach((curve) => curveChart(...curve));
const own = new Set(runs.flatMap((run) => Object.keys(run.series)));
[...own]
  .filter((name) => !OURS.test(name) && !CURVES.some(([, , pattern]) => pattern.test(name)))
  .slice(0, MOST_OWN_CHARTS)
  .forEach((name) => curveChart("own", name, new RegExp(`^(${name.replace(/[^\w]/g, "\\$&")})$`)));
totalsChart("inventing", "Why proposals were rejected", "Over the whole run.", /^rejected\/(.+)$/);
totalsChart("health", "Where the time went", "Minutes.", /^perf\/(?!step_|.*_idle_)(.+)_seconds$/, 60);
for (const grid of document.querySelectorAll("section:not(#tasks, #climbing) .grid")) {
  grid.parentElement.hidden = !grid.children.length;
}
