"use strict";

const PAGE = 24;
const KEYWORDS =
  "and as assert break class continue def del elif else except False finally for from global if import " +
  "in is lambda None nonlocal not or pass raise return True try while with yield";
const SYNTAX = new RegExp(
  [
    /(?<comment>#.*)/.source,
    /(?<string>'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*")/.source,
    /(?<number>\b\d+(?:\.\d+)?\b)/.source,
    `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
  ].join("|"),
  "g",
);
const SOLVED = { never: (rate) => rate === 0, sometimes: (rate) => rate > 0 && rate < 1, always: (rate) => rate === 1 };

const filters = document.getElementById("filters");
const cards = document.getElementById("cards");
const more = document.getElementById("more");
const percent = (share) => `${Math.round(100 * share)}%`;
let chosen = [];

function highlighted(code) {
  const block = element("pre", "");
  let done = 0;
  for (const match of code.matchAll(SYNTAX)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    block.append(code.slice(done, match.index), element("span", kind, match[0]));
    done = match.index + match[0].length;
  }
  block.append(code.slice(done));
  return block;
}

function taskCard(task) {
  const source = task.proposed === undefined ? [] : [task.proposed ? `proposed at step ${task.proposed}` : "a seed"];
  const note = [`step ${task.step}`, task.solve_rate !== undefined && `${percent(task.solve_rate)} solved`, ...source, task.source, task.task_id]
    .filter(Boolean)
    .join(" · ");
  const calls = (task.pairs ?? []).map(([given, output]) => `f(${given}) == ${output}`).join("\n");
  const body = task.program === undefined ? element("pre", "", task.question) : highlighted(`${task.program}\n\n${calls}`);
  const answers = task.answers.map(({ text, correct, count, reward }) => {
    const mark = correct === undefined ? element("span", "note", String(reward ?? "")) : element("span", correct ? "gain" : "loss", `${correct ? "✓" : "✗"} ×${count}`);
    return element("div", "answer", mark, element("pre", "", text));
  });
  const prompts = [["The proposer's prompt", task.proposer_prompt], ["The solver's prompt", task.prompt]]
    .filter(([, text]) => text)
    .map(([title, text]) => element("details", "", element("summary", "", title), element("pre", "", text)));
  return element("article", "card", element("h3", "", task.kind), element("p", "note", note), body, ...prompts, ...answers);
}

function showMore() {
  const shown = cards.children.length;
  cards.append(...chosen.slice(shown, shown + PAGE).map(taskCard));
  more.hidden = cards.children.length >= chosen.length;
}

function choose() {
  const { run, kind, first, last, solved, source, text } = Object.fromEntries(new FormData(filters));
  const { tasks, all_tasks } = runs[run];
  chosen = tasks
    .filter(
      (task) =>
        (!kind || task.kind === kind) &&
        (!first || task.step >= +first) &&
        (!last || task.step <= +last) &&
        (!solved || SOLVED[solved](task.solve_rate)) &&
        (!source || task.proposed > 0 === (source === "model")) &&
        ((task.program ?? task.question).includes(text) || task.task_id === text),
    )
    .reverse();
  const sample = tasks.length < all_tasks ? `, which are an even sample of ${all_tasks}` : "";
  document.getElementById("count").textContent = `${chosen.length} of ${tasks.length} tasks${sample}. The latest come first.`;
  cards.replaceChildren();
  showMore();
}

runs.forEach((run, number) => filters.run.add(new Option(runName(run), number)));
filters.run.parentElement.hidden = runs.length < 2;
new Set(runs.flatMap((run) => run.tasks.map((task) => task.kind))).forEach((kind) => filters.kind.add(new Option(kind)));
filters.oninput = choose;
filters.onsubmit = (event) => event.preventDefault();
more.onclick = showMore;
choose();
