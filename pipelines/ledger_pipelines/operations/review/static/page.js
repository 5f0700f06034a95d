// The server decides what is shown. Log text reaches the page only as text nodes.
const byId = (id) => document.getElementById(id);
const note = byId("note");
const KEYS = { y: "right", n: "wrong", c: "void", u: "undo", g: "go-on" };
const SAVED = { right: "Saved as right.", wrong: "Saved as wrong.", void: "Saved as “cannot tell”." };
let view = null;
let busy = false;
let goesOn = false;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function content(value) {
  if (typeof value === "string") return make("div", "text", value);
  const parts = make("dl", "");
  for (const [name, part] of value) parts.append(make("div", "", make("dt", "", name), make("dd", "", content(part))));
  return parts;
}

function cardParts({ id, heading, context, said, details }) {
  const field = (kind) => ([name, value]) => make("section", kind, make("h3", "", name), content(value));
  const hasText = context.length + said.length + details.length > 0;
  return [
    make("p", "heading", ...heading.map((each) => make("bdi", "", each))),
    ...(hasText ? [] : [make("p", "", "The lake holds no question or answer for this decision. Look it up by its id.")]),
    ...context.map(field("field")),
    ...said.map(field("field said")),
    make("div", "details", content([...details, ["id", id]])),
  ];
}

function groupPart(group) {
  const fills = [group.next_share ?? 0, group.share].map((share) => {
    const fill = make("i", "");
    fill.style.width = `${100 * share}%`;
    return fill;
  });
  return make("div", "group",
    make("p", "", make("b", "", make("bdi", "", group.name))),
    make("p", "", make("strong", "", group.proved), " ", group.claim),
    make("div", "bar", ...fills),
    make("p", "", group.next_step));
}

function say(message, isFault = false) {
  byId("message").textContent = message;
  byId("message").className = isFault ? "fault" : "";
}

function show(next) {
  const isAnother = next.card?.id !== view?.card?.id;
  view = next;
  const grading = Boolean(view.card) && (view.worthwhile || goesOn);
  byId("reviewer").textContent = view.reviewer;
  byId("answered").textContent = `${view.answered.toLocaleString("en")} answered`;
  byId("card").replaceChildren(...(view.card ? cardParts(view.card) : []));
  byId("card").hidden = !grading;
  byId("stop").hidden = grading;
  byId("stop-title").textContent = view.card ? "You can stop here" : "Nothing is left to grade";
  byId("stop-reason").textContent = view.card
    ? "More answers would automate next to nothing. They would only make the figures on accuracy sharper."
    : "Every decision that was waiting has an answer, or is with another reviewer.";
  byId("go-on").hidden = grading || !view.card;
  for (const id of ["right", "wrong", "void", "note"]) byId(id).disabled = !grading;
  byId("undo").disabled = view.last === null;
  const more = view.more_groups ? [make("p", "group", `Groups not shown: ${view.more_groups}.`)] : [];
  byId("groups").replaceChildren(...view.groups.map(groupPart), ...more);
  for (const each of document.querySelectorAll(".command")) each.textContent = view.command;
  if (isAnother) {
    note.value = view.note ?? "";
    byId(grading ? "card" : "stop").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

// Keys are ignored while a request is under way, so that nobody answers a decision unseen.
async function send(path, body = {}, done = "") {
  if (busy) return;
  busy = true;
  try {
    const response = await fetch(path, { method: "POST", body: JSON.stringify(body) });
    const reply = await response.json();
    if (reply.error) return say(reply.error, true);
    if (path === "undo" && !reply.worthwhile) goesOn = true;
    show(reply);
    if (response.status === 409) say("That decision was no longer in turn, so nothing was changed. This one is next.", true);
    else if (reply.fault) say(reply.fault, true);
    else if (reply.in_ledger) say("Your earlier answer is in the ledger already. It stands until you give another.");
    else say(done);
  } catch {
    say("The server did not reply. Start `review serve` again, and repeat your last key.", true);
  } finally {
    busy = false;
  }
}

for (const verdict of Object.keys(SAVED)) {
  byId(verdict).onclick = (event) => {
    // The second click of a double click would land on the next decision.
    if (event.detail > 1 && event.timeStamp - byId(verdict).clickedAt < 300) return;
    byId(verdict).clickedAt = event.timeStamp;
    send("answer", { id: view.card.id, verdict, note: note.value.toWellFormed() }, SAVED[verdict]);
  };
}
byId("undo").onclick = () => send("undo", { id: view.last }, "Your last answer was taken back.");
byId("go-on").onclick = () => {
  goesOn = true;
  show(view);
  byId("card").focus();
};

addEventListener("keydown", (event) => {
  if (!view || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const key = event.key.toLowerCase();
  if (event.target === note) {
    if (key === "enter" || key === "escape") byId("card").focus({ preventScroll: true });
  } else if (key === "a") {
    event.preventDefault();
    note.focus();
  } else if (KEYS[key] && !byId(KEYS[key]).hidden) {
    byId(KEYS[key]).click();
  }
});

// Another reviewer may give a decision up.
setInterval(() => view?.card || send("next"), 5000);
send("next");
