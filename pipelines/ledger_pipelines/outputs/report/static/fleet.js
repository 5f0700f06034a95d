// Sorts, filters and pages the fleet table, and chooses the group on show.

const PAGE = 25;
// The column of the share that can go unreviewed.
const SHARE = 2;
const byId = (id) => document.getElementById(id);

// What the reader has set up. It is kept with the history entry, so that it outlasts a reload
// while a link holds only its group.
const view = { search: "", task: "", filter: "", tolerance: "", sort: null, sign: 1, limit: PAGE, group: null, folds: {}, focus: null, ...history.state };

function remember(changes) {
  history.replaceState(Object.assign(view, changes), "");
}

function restoreFolds() {
  for (const [id, open] of Object.entries(view.folds)) if (byId(id)) byId(id).open = open;
}

// A link's agent and task. Mail programs and browsers differ in what they escape.
function namesIn(hash) {
  return hash.slice(1).split("/").map((part) => new URLSearchParams(`=${part.replace(/[+&]/g, encodeURIComponent)}`).get(""));
}

// Starts the table, and returns the two ways to put a group on show.
function startFleet(fleet) {
  const groups = [...fleet.tBodies[0].rows].map((row, number) => {
    const link = Object.assign(row.querySelector("a"), { id: `link-${number}` });
    const names = namesIn(link.hash);
    return { row, ownShare: [...row.cells[SHARE].childNodes], link, number, names, key: JSON.stringify(names), name: names.join(" / ") };
  });
  const heads = [...fleet.tHead.rows[0].cells];
  const controls = ["search", "task", "filter", "tolerance"].map(byId);
  const collator = new Intl.Collator("en", { numeric: true });
  let [matching, selected] = [groups, null];

  function rank({ name, number }) {
    const at = view.sort === "safe_share" && tables[view.tolerance];
    // Where little is certified yet, what more labels would reach breaks the ties.
    if (at) return at.now[number] + 1e-7 * at.later[number];
    return view.sort === "name" ? name : tables.order[view.sort][number];
  }

  function showShares(shown) {
    const at = tables[view.tolerance];
    const wrong = `at ${byId("tolerance").selectedOptions[0].dataset.tolerance} wrong`;
    heads[SHARE].querySelector("small").textContent = at ? wrong : "at its tolerance";
    for (const { row, number, ownShare } of shown) {
      row.cells[SHARE].replaceChildren(...(at
        ? [portion(at.now[number]), " ", element("small", wrong), " ", element("small", "more labels: ", portion(at.later[number]))]
        : ownShare));
    }
  }

  function compare(first, second) {
    const [a, b] = [first, second].map(rank);
    // Unknown is neither low nor high: it goes last both ways.
    if (a === null || b === null) return (a === null) - (b === null);
    return view.sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
  }

  // From a group that the filter hides, Next leads to the first that it shows.
  const neighbour = (by) => matching[matching.indexOf(selected) + by];
  const steps = [[byId("previous"), -1], [byId("next"), 1]];

  function markSteps() {
    // A button that is really disabled would lose the keyboard's focus.
    for (const [button, by] of steps) button.setAttribute("aria-disabled", !neighbour(by));
  }

  function list() {
    const words = view.search.toLowerCase().split(/\s+/);
    matching = groups.filter(({ row, name, names }) =>
      words.every((word) => name.toLowerCase().includes(word)) && (!view.task || names[1] === view.task) && (!view.filter || row.querySelector(view.filter)));
    if (view.sort) matching.sort(compare);
    for (const head of heads) head.ariaSort = head.dataset.sort !== view.sort ? null : view.sign > 0 ? "ascending" : "descending";
    showShares(matching.slice(0, view.limit));
    fleet.tBodies[0].replaceChildren(...matching.slice(0, view.limit).map(({ row }) => row));
    byId("more").hidden = matching.length <= view.limit;
    byId("shown").textContent = matching.length
      ? `Showing ${whole(Math.min(view.limit, matching.length))} of ${counted(matching.length, "group")}.`
      : "No group matches.";
    markSteps();
  }

  function show(group) {
    selected?.row.classList.remove("selected");
    selected = group;
    markSteps();
    if (!group) return;
    group.row.classList.add("selected");
    view.group = group.key;
    drawGroup(group.number, group.names);
    restoreFolds();
  }

  for (const head of heads) {
    const key = head.dataset.sort;
    head.firstChild.replaceWith(Object.assign(element("button", head.firstChild.textContent.trim()), { id: `sort-${key}` }));
    head.addEventListener("click", () => (remember({ sort: key, sign: view.sort === key ? -view.sign : 1 }), list()));
  }
  for (const control of controls) {
    control.value = view[control.id];
    // Tonight's report may lack the task that was chosen in last night's.
    control.value = view[control.id] = control.value;
    const ranking = control.id === "tolerance" && { sort: "safe_share", sign: -1 };
    control.addEventListener("input", () => (remember({ [control.id]: control.value, limit: PAGE, ...ranking }), list()));
  }
  for (const [button, by] of steps) {
    button.addEventListener("click", () => {
      if (!neighbour(by)) return;
      show(neighbour(by));
      history.pushState(view, "", selected.link.hash);
    });
  }
  byId("more").addEventListener("click", () => {
    const firstAdded = matching[view.limit];
    remember({ limit: 4 * view.limit });
    list();
    firstAdded.link.focus();
  });
  byId("back").addEventListener("click", (event) => {
    const place = matching.indexOf(selected);
    if (place < 0) return;
    event.preventDefault();
    view.limit = Math.max(view.limit, place + 1);
    history.pushState(view, "", "#fleet");
    list();
    selected.link.focus();
    selected.row.scrollIntoView({ block: "center" });
  });
  fleet.tBodies[0].addEventListener("click", (event) => {
    if (event.target.closest("a") || !getSelection().isCollapsed) return;
    event.target.closest("tr").querySelector("a").dispatchEvent(new MouseEvent("click", event));
  });

  list();
  fleet.classList.add("paged");
  byId("group").hidden = false;
  const find = (key) => groups.find((group) => group.key === key);
  return {
    // Shows the group that a link names, and returns whether there is one.
    showLinked: (hash) => (show(find(JSON.stringify(namesIn(hash))) ?? null), Boolean(selected)),
    showAny: () => selected || show(find(view.group) ?? groups[0]),
  };
}
