async function fetchPart(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`The server answered with status ${response.status}.`);
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  localize(template.content);
  return template.content;
}

// Changes nodes in place, so that focus, scrolling, and what is open or typed all stay.
function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep") || node.isEqualNode(fresh)) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!node.dataset.source) updateChildren(node, fresh);
}

function updateChildren(parent, fresh) {
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...parent.children]) if (child.id && !ids.has(child.id)) child.remove();
  const known = new Map([...parent.children].map((child) => [child.id, child]));
  let next = parent.firstChild;
  for (const child of [...fresh.childNodes]) {
    const isAlike = next && !next.id && next.nodeName === child.nodeName;
    const match = child.id ? known.get(child.id) : isAlike && next;
    if (!match) {
      parent.insertBefore(child, next);
      continue;
    }
    while (next && next !== match) next = discard(next);
    if (next) next = next.nextSibling;
    else parent.append(match);
    update(match, child);
  }
  while (next) next = discard(next);
}

function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

const loaded = new WeakMap();

async function load(body) {
  const wanted = body.dataset.source + body.dataset.version;
  if (loaded.get(body) === wanted) return;
  loaded.set(body, wanted);
  try {
    const part = await fetchPart(body.dataset.source);
    if (loaded.get(body) === wanted) updateChildren(body, part);
  } catch (error) {
    loaded.delete(body);
    body.textContent = `This could not be loaded. ${error.message} Close and open it to try again.`;
  }
}

function loadWhatIsOpen() {
  return Promise.all([...document.querySelectorAll("details[open] > [data-source]")].map(load));
}

async function watch(overview) {
  let took = 0;
  while (Number(overview.dataset.every)) {
    // A long timeline must not keep the server busy.
    await new Promise((wake) => setTimeout(wake, Math.max(overview.dataset.every, 4 * took)));
    if (document.hidden) continue;
    const began = performance.now();
    const part = await fetchPart(overview.dataset.url).catch(() => null);
    document.getElementById("offline").hidden = Boolean(part);
    if (part) update(overview, part.firstElementChild);
    await loadWhatIsOpen();
    took = performance.now() - began;
  }
}

document.addEventListener("toggle", loadWhatIsOpen, true);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  const isTyping = event.target.closest("input, select, textarea");
  if (!step || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = [...document.querySelectorAll("a.item, .panel > summary, .timeline > * > summary")];
  rows[rows.indexOf(document.activeElement) + step]?.focus();
});

loadWhatIsOpen();
for (const overview of document.querySelectorAll("#overview")) watch(overview);
