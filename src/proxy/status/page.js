// Shows /_proxy/turns. Every string goes into the page as a text node, never as markup.

const STATES = {
  waiting: "Waiting for the backend",
  reasoning: "Reasoning",
  writing: "Writing",
  holding: "Holding a call",
  asking_again: "Asking again",
  searching: "Searching the web",
};
// Longer than the proxy waits for a silent backend.
const PATIENCE_MS = 6000;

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
const size = (bytes) => (bytes < 1000 ? `${bytes} bytes` : `${count(Math.round(bytes / 1000))} KB`);
const clock = (time) => new Date(time).toLocaleTimeString();
const facts = (...texts) => element("span", "facts", ...texts.filter(Boolean).map((text) => element("span", "", text)));

function get(path) {
  return fetch(path, { headers: key ? { authorization: `Bearer ${key}` } : {}, signal: AbortSignal.timeout(PATIENCE_MS) });
}

function copyButton(source) {
  return button("Copy", async (node) => {
    getSelection().selectAllChildren(source);
    // A page that is not on loopback or https has no clipboard, and the selection must do.
    const isCopied = await navigator.clipboard?.writeText(source.textContent).then(() => true, () => false);
    node.textContent = isCopied ? "Copied" : "Selected";
    setTimeout(() => (node.textContent = "Copy"), 1500);
  });
}

function showUrls() {
  for (const [client, url] of [["OpenAI clients", `${base}/v1`], ["Anthropic, Gemini and Ollama clients", base]]) {
    const code = element("code", "", url);
    byId("urls").append(element("div", "", element("dt", "", client), element("dd", "", code, copyButton(code))));
  }
  byId("empty").append(copyButton(byId("example")));
}

function showExample(status) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const model = status.backends.flatMap((backend) => backend.models).find((name) => !/embed/i.test(name));
  const body = JSON.stringify({ model: model ?? "YOUR-MODEL", messages: [{ role: "user", content: "Hello" }] });
  const login = status.needs_key ? ["  -H ", element("span", "secret", quoted(`Authorization: Bearer ${key}`)), " \\\n"] : [];
  fill(byId("example"), `curl ${quoted(`${base}/v1/chat/completions`)} \\\n`, ...login,
    `  -H 'Content-Type: application/json' \\\n  -d ${quoted(body)}`);
}

function backendRow({ url, server, up, state, summary, advice, models }) {
  const tone = up ? "good" : state === "loading" ? "warning" : "error";
  const more = models.length > 8 ? ` and ${models.length - 8} more` : "";
  return element("li", "",
    element("span", "", `${server ?? "The backend"} at ${url} `, element("strong", tone, summary), advice && `; ${advice}.`),
    models.length > 0 && facts(`Models: ${models.slice(0, 8).join(", ")}${more}`));
}

function modelRow(model, hasSeveralBackends) {
  const routes = model.missing_routes.join(", ");
  return element("li", "", element("strong", "", model.name || "(no name)"), facts(
    hasSeveralBackends && `at ${model.backend}`,
    model.tools,
    routes && `translated for ${routes}`,
    model.window ? `window now ${count(model.window)} tokens` : "window unknown",
    model.large_tools && `tools take about ${count(model.large_tools)} tokens, which tools.max_tokens can lower`,
    model.fallbacks.length > 0 && `needs ${model.fallbacks.join(", ").replaceAll("_", " ")}`,
    model.advice && `its template opens reasoning, so set ${model.advice}`,
  ));
}

function liveRow(turn) {
  const { tool, bytes } = turn.held_call ?? {};
  return element("li", "", element("strong", "", STATES[turn.state], tool && ` to ${tool}`),
    facts(bytes && `${size(bytes)} so far`, duration(turn.ms), turn.model, turn.wire));
}

function waitingRow(requests) {
  return element("li", "", element("strong", "warning", "Waiting for memory"),
    facts(requests === 1 ? "1 request" : `${count(requests)} requests`, element("code", "", "limits.memory_bytes")));
}

function otherRow(request) {
  return element("li", "", element("strong", request.status < 400 ? "" : "error", `${request.route} got ${request.status}`),
    facts(request.status >= 400 && request.text, request.count > 1 && `${count(request.count)} times`, clock(request.time)));
}

function noteList(notes) {
  const item = (note) => element("li", note.kind, note.text, note.setting && " ", note.setting && element("code", "", note.setting));
  return notes.length > 0 && element("ul", "", ...notes.map(item));
}

const isEmpty = (said) => !(said.reasoning || said.text || said.calls);

function transcript(title, said) {
  const part = (text, className) => text && Object.assign(element("pre", className, text), { tabIndex: 0 });
  return element("div", "", element("h4", "", title), part(said.reasoning, "faint"), part(said.text, ""),
    part(said.calls, "call"), isEmpty(said) && element("p", "faint", "Nothing."),
    said.is_abridged && element("p", "faint", "The rest is left out."));
}

async function save(turn, node) {
  const response = await get(`turns/${turn.number}`).catch(() => null);
  if (!response?.ok) {
    node.textContent = response?.status === 404 ? "The proxy no longer has this turn" : "Not saved; try again";
    return;
  }
  const link = element("a", "");
  link.href = URL.createObjectURL(await response.blob());
  link.download = `turn-${turn.id}.json`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function saveLine(turn) {
  if (!turn.saved) return element("p", "faint", "With log.content = true, the model's own words are shown here, and a turn can be saved.");
  const note = turn.saved === "whole" ? "The file holds the whole conversation." : "This turn was too large to keep whole, so its file is shortened and parse will refuse it.";
  return element("p", "save", button("Save for toolcall-proxy parse", (node) => save(turn, node)), element("span", "faint", note));
}

function roundStory(turn, round, position) {
  const isLast = position === turn.rounds.length - 1;
  const status = round.status ? `, status ${round.status}` : "";
  // After an error or no answer, it is not known that the model wrote nothing.
  const isShown = round.written && ((round.status && round.status < 300) || !isEmpty(round.written) || (isLast && turn.delivered));
  return element("div", "",
    element("h3", "", `Round ${position + 1} `, element("small", "", `asked on ${round.wire}${status}`)),
    noteList(round.notes) || element("p", "faint", "Nothing was changed."),
    isShown && element("div", "sides", transcript("The model wrote", round.written),
      isLast && turn.delivered && transcript("The client got", turn.delivered)));
}

function turnRow(turn, hasSeveralBackends) {
  const used = turn.input_tokens + turn.output_tokens;
  const title = element("span", "title", element("strong", turn.headline.kind, turn.headline.text), element("span", "faint", turn.model));
  const summary = element("summary", "", title, facts(
    clock(turn.time),
    hasSeveralBackends && turn.backend,
    turn.backend_wire ? `${turn.wire} → ${turn.backend_wire}` : turn.wire,
    used > 0 && `${count(turn.input_tokens ?? 0)} in, ${count(turn.output_tokens ?? 0)} out`,
    `first byte ${duration(turn.first_byte_ms)}`,
    turn.rounds.length > 1 && `${turn.rounds.length} rounds`,
    turn.tokens_per_second && `${turn.tokens_per_second} tokens/s`,
    used > 0 && turn.window && `window ${Math.round((100 * used) / turn.window)}% full`,
    turn.needs_attention && element("span", "warning", "needs attention"),
  ));
  const story = element("div", "story", noteList(turn.notes),
    ...turn.rounds.map((round, position) => roundStory(turn, round, position)),
    saveLine(turn), element("p", "faint", `Turn ${turn.id} took ${duration(turn.ms)}.`));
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

function showList(name, rows) {
  fill(byId(name), ...rows);
  byId(`${name}-section`).hidden = rows.length === 0;
}

function show(status) {
  const hasSeveral = status.backends.length > 1;
  byId("version").textContent = status.version;
  showList("backends", status.backends.map(backendRow));
  showList("models", status.models.map((model) => modelRow(model, hasSeveral)));
  showList("live", [...status.live.map(liveRow), ...(status.waiting_for_memory ? [waitingRow(status.waiting_for_memory)] : [])]);
  showList("others", status.other_requests.map(otherRow));
  showExample(status);
  byId("turns-section").hidden = false;
  // Rows are only added and removed, so an open one stays open and keeps the focus.
  const fresh = status.turns.filter((turn) => turn.number > newest);
  byId("turns").prepend(...fresh.map((turn) => turnRow(turn, hasSeveral)));
  newest = fresh[0]?.number ?? newest;
  [...byId("turns").children].filter((row) => Number(row.dataset.number) < status.oldest).forEach((row) => row.remove());
  filter();
}

/** Fetches and shows the status, and returns what is wrong, if anything. */
async function refresh() {
  const response = await get(`turns?after=${newest}`);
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
  const problem = await refresh().catch(() => "The proxy does not answer. It may be stopped or paused.");
  fill(byId("problem"), problem || "");
  byId("problem").hidden = !problem;
  if (problem) {
    showList("backends", []);
    showList("live", []);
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
  if (!document.hidden) await update();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
