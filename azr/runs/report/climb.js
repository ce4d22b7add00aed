"use strict";

const RATES = ["never", "under half", "half or more", "always"];
const SHADES = [[0, "rgba(59,130,214,0.04)"], [1, "rgba(59,130,214,1)"]];
const MOST_COLUMNS = 20;
const MOST_TRACES = 4;

const climbing = document.getElementById("climbing");
const card = (title, note, ...content) => element("div", "card", element("h3", "", title), element("p", "note", note), ...content);

function matrixCard({ kind, stretches, checkpoints }) {
  const heading = stretches.map((part) => element("th", "", `${part.first_step}–${part.last_step}`));
  const rows = checkpoints.map(({ step, scores }) => {
    const cells = scores.map((score, place) => {
      const cell = element("td", step < stretches[place].first_step ? "unseen" : "", percent(score));
      cell.style.background = `rgba(59,130,214,${0.7 * score})`;
      return cell;
    });
    return element("tr", "", element("th", "", `step ${step}`), ...cells);
  });
  const note =
    `Right answers to ${kind} tasks. A row is a solver, and a column has tasks that were proposed in those steps. ` +
    "Harder tasks fade to the right, and a better solver darkens downwards. In italics, the tasks came after the solver.";
  return card("Each checkpoint on each stretch", note, element("table", "matrix", element("tr", "", element("th", ""), ...heading), ...rows));
}

function ratesChart(tasks) {
  const rated = tasks.filter((task) => task.solve_rate !== undefined);
  if (!rated.length) return;
  const first = rated[0].step;
  const width = Math.ceil((rated.at(-1).step + 1 - first) / MOST_COLUMNS);
  const columns = [];
  for (const { step, solve_rate: rate } of rated) {
    const counts = (columns[Math.floor((step - first) / width)] ??= RATES.map(() => 0));
    counts[rate === 0 ? 0 : rate < 0.5 ? 1 : rate < 1 ? 2 : 3] += 1;
  }
  const z = RATES.map((_, row) => Array.from(columns, (counts) => (counts ? counts[row] / sum(counts) : null)));
  const x = Array.from(columns, (_, column) => first + column * width + (width - 1) / 2);
  const hovertemplate = "step %{x}: %{z:.0%} solved %{y}<extra></extra>";
  const map = { type: "heatmap", x, y: RATES, z, zmin: 0, zmax: 1, colorscale: SHADES, showscale: false, xgap: 1, ygap: 1, hovertemplate };
  const note = "The share of the sampled tasks, by how often the solver was right. Darker is more.";
  chart("climbing", "Solve rates over time", note, [map], { xaxis: { ...stepAxis([map]), showgrid: false }, yaxis: { showgrid: false, ticksuffix: " " } });
}

function topicsCard({ topics, left_out, sentence }) {
  const named = (keeps) => Object.entries(topics).filter(([, topic]) => keeps(topic));
  const described = ([name, topic]) => `${name} (${topic.tasks}${topic.solve_rate === null ? "" : `, ${percent(topic.solve_rate)}`})`;
  const groups = [
    ["Learned", "learned", named((topic) => topic.learned).map(described)],
    ["Covered, but not learned", "covered", named((topic) => topic.tasks && !topic.learned).map(described)],
    ["Never used", "unused", named((topic) => !topic.tasks).map(([name]) => name)],
    ["Left out", "", Object.entries(left_out).map(([name, why]) => `${name} ${why}`)],
  ].filter(([, , names]) => names.length);
  const bar = groups.filter(([, style]) => style).map(([, style, names]) => {
    const part = element("span", style);
    part.style.flex = names.length;
    return part;
  });
  const lists = groups.map(([title, , names]) =>
    element("details", "", element("summary", "", `${title}: ${names.length}`), element("p", "note", names.join(" · "))),
  );
  return card("Coverage of topics", `${sentence} In brackets are a topic's tasks, and its latest solve rate.`, element("div", "bar", ...bar), ...lists);
}

function familyCard(members) {
  const shown = members.map(({ generation, step, size, solve_rate, program }) => {
    const facts = [step ? `step ${step}` : "a seed", size && `size ${size}`, solve_rate !== null && `solve rate ${percent(solve_rate)}`];
    const member = element("div", "member", element("p", "note", [`generation ${generation + 1}`, ...facts].filter(Boolean).join(" · ")), highlighted(program));
    member.style.marginLeft = `${Math.min(generation, 6) * 14}px`;
    return member;
  });
  return card("A family tree", "Each task grew from the nearest one above it that stands further left.", ...shown);
}

function tracesCard({ step, program, question, traces }) {
  const [right, wrong] = [traces.right, traces.wrong].map((trace) => trace.split("\n"));
  const line = Math.max(0, right.findIndex((text, number) => text !== wrong[number]));
  const side = (title, style, lines, others) => {
    const [own, other] = [lines[line] ?? "", others[line] ?? ""];
    const at = Math.max(0, [...own, ""].findIndex((character, place) => character !== [...other][place]));
    const [same, differing] = [[...own].slice(0, at), [...own].slice(at)].map((part) => part.join(""));
    const before = lines.slice(Math.max(0, line - 4), line).map((text) => `${text}\n`);
    const after = lines.slice(line + 1).length > 2 ? ["…", lines.at(-1)] : lines.slice(line + 1);
    const text = element("pre", "", line > 4 ? "…\n" : "", ...before, same, element("mark", style, differing), ...after.map((each) => `\n${each}`));
    return element("div", "", element("p", style, title), text);
  };
  const sides = element("div", "sides", side("The model's", "loss", wrong, right), side("The sandbox's", "gain", right, wrong));
  return card("A wrong trace", `Step ${step}. It first differs in line ${line + 1}.`, highlighted(program ?? question), sides);
}

function showClimb(run) {
  const [grid, stories] = climbing.querySelectorAll(".grid");
  grid.replaceChildren(...(run.matrix ? [matrixCard(run.matrix)] : []));
  ratesChart(run.tasks);
  grid.append(...(run.topics ? [topicsCard(run.topics)] : []));
  const traced = run.tasks.filter((task) => task.traces).slice(-MOST_TRACES);
  stories.replaceChildren(...run.families.map(familyCard), ...traced.reverse().map(tracesCard));
}

const whose = document.querySelector("#whose select");
runs.forEach((run, number) => whose.add(new Option(runName(run), number)));
whose.parentElement.hidden = runs.length < 2;
whose.onchange = () => showClimb(runs[whose.value]);
climbing.hidden = !runs.some((run) => run.climb);
showClimb(runs[0]);
