const chat = document.querySelector("#chat");
const form = document.querySelector("form");

// Everything is added as text, never as HTML.
function bubble(kind, text = "") {
  const element = Object.assign(document.createElement("div"), { className: kind, textContent: text });
  chat.append(element);
  element.scrollIntoView();
  return element;
}

async function post(path, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`The desk answered ${response.status}.`);
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

function askApproval({ id, confirm }) {
  const box = bubble("approval", `${confirm}\n`);
  for (const [label, yes] of [["Approve", true], ["Decline", false]]) {
    const button = Object.assign(document.createElement("button"), { textContent: label, className: yes ? "" : "quiet" });
    button.onclick = () => {
      box.textContent = `${confirm} ${label}d.`;
      post(`/approvals/${id}`, { yes }).catch((error) => bubble("error", error.message));
    };
    box.append(button);
  }
}

async function converse(text, refund) {
  const reply = bubble("assistant");
  try {
    for await (const event of events(await post("/chat", { text, refund }))) {
      if (event.error) throw new Error(event.error);
      if (event.done) return;
      if (event.confirm) askApproval(event);
      else reply.append(event.text);
      chat.append(reply);
      reply.scrollIntoView();
    }
    throw new Error("The connection was lost. Please try again.");
  } catch (error) {
    reply.remove();
    throw error;
  }
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const text = form.text.value;
  const action = event.submitter?.value;
  const buttons = form.querySelectorAll("button");
  buttons.forEach((button) => (button.disabled = true));
  form.reset();
  bubble("user", text);
  try {
    if (action === "remember") await post("/memory", { text }).then(() => bubble("assistant", "Noted."));
    else await converse(text, action === "refund");
  } catch (error) {
    bubble("error", error.message);
    form.text.value ||= text;
  }
  buttons.forEach((button) => (button.disabled = false));
};

for (const turn of await (await fetch("/history")).json()) bubble(turn.role, turn.text);
