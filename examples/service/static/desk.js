// The page draws the server's record, and claims nothing of its own. Only the reply that is being
// written comes from the stream. Everything is added as text, never as HTML.
const [chat, orders, facts, problem, form] = ["#chat", "#orders", "#facts", "#problem", "form"].map(
  (selector) => document.querySelector(selector),
);
const OFFLINE = "The desk cannot be reached, so this page may be out of date.";
let state = { lines: [], orders: [], facts: [] };
let request = null; // the one under way: how to stop it, its unfinished texts and its running tools
let error = "";
let isOffline = false;
let [asked, known] = [0, 0]; // the numbers of the latest refresh to start, and to end

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(label, className, path, body = {}) {
  const made = element("button", className, label);
  Object.assign(made.dataset, { path, body: JSON.stringify(body) });
  made.disabled = request !== null;
  return made;
}

// What has not changed stays in place, so that it keeps its focus and is not read aloud again.
function fill(parent, children) {
  children.forEach((child, at) => {
    const old = parent.children[at];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  [...parent.children].slice(children.length).forEach((old) => old.remove());
}

function line({ key, kind, text }) {
  if (kind !== "approval") return element("div", request?.tools.has(key) ? `${kind} running` : kind, text);
  const path = `/approvals/${key}`;
  const buttons = [button("Approve", "", path, { yes: true }), button("Decline", "quiet", path, { yes: false })];
  return element("div", kind, `${text}\n`, ...buttons);
}

function draw() {
  const isAtEnd = chat.scrollHeight - chat.scrollTop - chat.clientHeight < 40;
  const stored = new Set(state.lines.map(({ key }) => key));
  const unfinished = [...(request?.texts ?? [])].filter(([key]) => !stored.has(key));
  const lines = [...state.lines, ...unfinished.map(([key, text]) => ({ key, kind: "assistant", text }))].map(line);
  if (request || (state.working && !isOffline)) lines.push(element("div", "working", "Working"));
  else if (state.interrupted) {
    lines.push(element("div", "interrupted", "This reply was interrupted.\n", button("Try again", "", "/continue")));
  }
  fill(chat, lines);
  fill(orders, state.orders.map(({ id, item, price, refunded }) => {
    const status = isOffline && !refunded ? "Unknown" : refunded ? "Refunded" : "Not refunded";
    return element("li", "", `${id} ${item}, ${price}`, element("span", refunded ? "refunded" : "", status));
  }));
  fill(facts, state.facts.map((fact) => element("li", "", fact, button("Remove", "quiet", "/forget", { fact }))));
  problem.textContent = isOffline ? OFFLINE : error;
  form.send.hidden = request !== null;
  form.stop.hidden = request === null;
  if (isAtEnd) chat.scrollTop = chat.scrollHeight;
}

async function refresh() {
  const mine = ++asked;
  const latest = await fetch("/state", { signal: AbortSignal.timeout(10_000) })
    .then((response) => response.ok && response.json())
    .catch(() => null);
  if (mine < known) return;
  [state, isOffline, known] = [latest || state, !latest, mine];
  draw();
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((each) => JSON.parse(each));
  }
}

async function post(path, body, onReceived) {
  if (request) return;
  const { stop, texts, tools } = (request = { stop: new AbortController(), texts: new Map(), tools: new Set() });
  let outcome = "The connection was lost before the desk had answered.";
  error = "";
  draw();
  try {
    const headers = { "content-type": "application/json" };
    const response = await fetch(path, { method: "POST", headers, body, signal: stop.signal });
    if (!response.ok) outcome = "The desk could not take that. Please reload the page.";
    else for await (const event of events(response)) {
      if (event.received) onReceived();
      if (event.started) tools.add(event.started);
      if (event.finished) tools.delete(event.finished);
      if (event.text) texts.set(event.key, (event.first ? "" : texts.get(event.key)) + event.text);
      if (event.done || event.error) outcome = event.error ?? "";
      else if (event.key) draw();
      else refresh();
    }
  } catch {
    if (stop.signal.aborted) outcome = "";
  }
  await refresh();
  [request, error] = [null, outcome];
  draw();
}

form.onsubmit = (event) => {
  event.preventDefault();
  const text = form.text.value;
  chat.scrollTop = chat.scrollHeight;
  post("/chat", JSON.stringify({ text }), () => form.text.value === text && form.reset());
};
form.stop.onclick = () => request?.stop.abort();
document.onclick = ({ target: { dataset } }) => dataset.path && post(dataset.path, dataset.body);
document.onvisibilitychange = refresh;

// Another tab, an expiry or a restart may change things at any time.
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, state.working || isOffline ? 500 : 2000));
}
