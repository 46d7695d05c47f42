// Shows /_proxy/turns. Every string goes into the page as a text node, never as markup.

const STATES = {
  waiting: "Waiting for the backend",
  reasoning: "Reasoning",
  writing: "Writing",
  holding: "Holding a call",
  asking_again: "Asking again",
  searching: "Searching the web",
  working: "Working",
};
const OUTCOMES = {
  text: "Answered in words",
  cancelled: "Cancelled",
  unreadable: "Passed unread",
  backend_error: "Backend error",
  failed: "Failed",
};

const base = new URL("..", location.href).href.replace(/\/$/, "");
const byId = (id) => document.getElementById(id);
// Kept in memory only: the backend's own pages share this origin, and so its storage.
let key = "";
let instance = null;
let newest = 0;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

function button(label, action) {
  const node = element("button", "", label);
  node.addEventListener("click", () => action(node));
  return node;
}

/** Replaces a node's children only if they differ, so that a selection survives a refresh. */
function fill(node, ...children) {
  if (node.textContent !== children.map((child) => child.textContent ?? child).join("")) {
    node.replaceChildren(...children);
  }
}

const count = (number) => number.toLocaleString("en");
const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);
const facts = (...texts) => element("span", "facts", ...texts.filter(Boolean).map((text) => element("span", "", text)));

function showUrls() {
  for (const [client, url] of [["OpenAI clients", `${base}/v1`], ["Anthropic and Ollama clients", base]]) {
    const code = element("code", "", url);
    const copy = button("Copy", async (node) => {
      getSelection().selectAllChildren(code);
      // A page that is not on loopback or https has no clipboard, and the selection must do.
      const isCopied = await navigator.clipboard?.writeText(url).then(() => true, () => false);
      node.textContent = isCopied ? "Copied" : "Selected";
      setTimeout(() => (node.textContent = "Copy"), 1500);
    });
    byId("urls").append(element("div", "", element("dt", "", client), element("dd", "", code, copy)));
  }
  byId("example").textContent =
    `curl ${base}/v1/chat/completions \\\n  -d '{"model": "YOUR-MODEL", "messages": [{"role": "user", "content": "Hello"}]}'`;
}

function modelRow(model) {
  const tools = { true: "takes tools", false: "tools go in the prompt", null: "tools sent as they come" };
  const routes = model.missing_routes.join(", ");
  return element("li", "", element("strong", "", model.name || "(no name)"), facts(
    tools[model.takes_tools],
    routes ? `translated for ${routes}` : "asked on its clients' own routes",
    model.window ? `window now ${count(model.window)} tokens` : "window unknown",
    model.large_tools && `tools take about ${model.large_tools} tokens, which tools.max_tokens can lower`,
    model.fallbacks.length > 0 && `needs ${model.rungs.join(", ").replaceAll("_", " ")}`,
  ));
}

function liveRow(turn) {
  return element("li", "", element("strong", "", STATES[turn.state]), facts(duration(turn.ms), turn.model, turn.wire));
}

function headline(turn) {
  if (turn.outcome === "calls") return element("strong", "good", `Called ${turn.tools.join(", ")}`);
  const stayedText = turn.rounds.some((round) => round.notes.some((note) => note.kind === "rejection" && note.name !== "draft"));
  if (turn.outcome === "text" && stayedText) return element("strong", "warning", "A call stayed text");
  return element("strong", ["failed", "backend_error"].includes(turn.outcome) ? "error" : "", OUTCOMES[turn.outcome]);
}

function noteList(notes) {
  const item = (note) => element("li", note.kind, note.text, note.setting && element("code", "", note.setting));
  return notes.length > 0 && element("ul", "", ...notes.map(item));
}

function transcript(title, said) {
  const part = (text, className) => text && Object.assign(element("pre", className, text), { tabIndex: 0 });
  const isEmpty = !(said.reasoning || said.text || said.calls);
  return element("div", "", element("h4", "", title), part(said.reasoning, "faint"), part(said.text, ""),
    part(said.calls, "call"), isEmpty && element("p", "faint", "Nothing."),
    said.is_abridged && element("p", "faint", "The rest is left out."));
}

function save(turn, round) {
  const file = { saved_turn: 1, ...turn.request, reply: round.written.text, length: round.is_cut };
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 2)], { type: "application/json" }));
  link.download = `turn-${turn.id}.json`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function roundStory(turn, round, position) {
  const isLast = position === turn.rounds.length - 1;
  const status = round.status ? `, status ${round.status}` : "";
  return element("div", "",
    element("h3", "", `Round ${position + 1} `, element("small", "", `asked on ${round.wire}${status}`)),
    noteList(round.notes) || element("p", "faint", "Nothing was changed."),
    round.written && element("div", "sides", transcript("The model wrote", round.written),
      isLast && turn.delivered && transcript("The client got", turn.delivered)),
    round.written?.text && button("Save for toolcall-proxy parse", () => save(turn, round)));
}

function turnRow(turn, keepsContent) {
  const used = turn.input_tokens + turn.output_tokens;
  const title = element("span", "title", headline(turn), element("span", "faint", turn.model));
  const summary = element("summary", "", title, facts(
    new Date(turn.time).toLocaleTimeString(),
    turn.backend_wire ? `${turn.wire} → ${turn.backend_wire}` : turn.wire,
    used > 0 && `${count(turn.input_tokens ?? 0)} in, ${count(turn.output_tokens ?? 0)} out`,
    `first byte ${duration(turn.first_byte_ms)}`,
    turn.tokens_per_second && `${turn.tokens_per_second} tokens/s`,
    used > 0 && turn.window && `window ${Math.round((100 * used) / turn.window)}% full`,
    turn.needs_attention && element("span", "warning", "needs attention"),
  ));
  const hint = keepsContent ? "" : " With log.content = true, the model's own words are shown here.";
  const story = element("div", "story", noteList(turn.notes),
    ...turn.rounds.map((round, position) => roundStory(turn, round, position)),
    element("p", "faint", `Turn ${turn.id} took ${duration(turn.ms)}.${hint}`));
  const row = element("details", turn.needs_attention ? "attention" : "", summary, story);
  row.dataset.number = turn.number;
  return row;
}

function filter() {
  const rows = [...byId("turns").children];
  rows.forEach((row) => (row.hidden = byId("attention").checked && !row.classList.contains("attention")));
  byId("empty").hidden = rows.length > 0 || !byId("live-section").hidden;
  byId("calm").hidden = rows.length === 0 || rows.some((row) => !row.hidden);
}

function show(status) {
  const { url, server, up } = status.backend;
  byId("version").textContent = status.version;
  fill(byId("backend"), `${server ?? "The backend"} at ${url} `, element("strong", up ? "good" : "error", up ? "is up" : "does not answer"));
  fill(byId("models"), ...status.models.map(modelRow));
  fill(byId("live"), ...status.live.map(liveRow));
  byId("models-section").hidden = status.models.length === 0;
  byId("live-section").hidden = status.live.length === 0;
  byId("turns-section").hidden = false;
  // Rows are only added and removed, so an open one stays open and keeps the focus.
  const fresh = status.turns.filter((turn) => turn.number > newest);
  byId("turns").prepend(...fresh.map((turn) => turnRow(turn, status.keeps_content)));
  newest = fresh[0]?.number ?? newest;
  [...byId("turns").children].filter((row) => Number(row.dataset.number) < status.oldest).forEach((row) => row.remove());
  filter();
}

/** Fetches and shows the status, and returns what is wrong, if anything. */
async function refresh() {
  const response = await fetch(`turns?after=${newest}`, { headers: key ? { authorization: `Bearer ${key}` } : {} });
  byId("login").hidden = response.status !== 401;
  if (response.status === 401) return key && "That key is not one of this proxy's.";
  const status = await response.json();
  if (!response.ok || status.hidden) return status.hidden ?? status.error.message;
  if (status.instance !== instance && newest > 0) {
    // The proxy has been started again, and counts from 1.
    newest = 0;
    byId("turns").replaceChildren();
    return refresh();
  }
  instance = status.instance;
  show(status);
}

async function update() {
  const problem = await refresh().catch(() => "The proxy does not answer. It may have stopped.");
  fill(byId("problem"), problem || "");
  byId("problem").hidden = !problem;
  if (problem) {
    byId("backend").replaceChildren();
    byId("live-section").hidden = true;
  }
}

byId("attention").addEventListener("change", filter);
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  key = byId("key").value.trim().replace(/[^ -~]/g, "?");
  update();
});
showUrls();
for (;;) {
  if (!document.hidden && byId("login").hidden) await update();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
