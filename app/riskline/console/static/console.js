// The server writes all HTML and words. This sends forms, and puts the answers into the page.

const TOKEN = document.querySelector("meta[name=csrf-token]").content;
const TYPING_PAUSE_MS = 200;
const POLL_MS = 700;
const UNREACHABLE = "The service did not answer. Check your connection, and try again.";

const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const words = (element) => element?.textContent.replace(/\s+/g, " ").trim() ?? "";

// Not fetch, which cannot report an upload's progress.
function ask(method, url, body, onProgress) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.setRequestHeader("X-CSRF-Token", TOKEN);
    if (onProgress) request.upload.onprogress = onProgress;
    request.onloadend = () => (request.status === 401 ? location.reload() : resolve(request));
    request.send(body);
  });
}

function say(element, text, tone = "") {
  const message = Object.assign(document.createElement("p"), { textContent: text });
  message.className = `message ${tone}`;
  message.setAttribute("role", tone ? "alert" : "status");
  element.replaceChildren(message);
  return message;
}

function fill(element, answer) {
  if (answer.status !== 200 && !answer.responseText.includes("data-questions")) {
    const isCutOff = !answer.status;
    return say(element, isCutOff ? UNREACHABLE : `A proxy answered with status ${answer.status}. Try again.`, "bad");
  }
  const opened = [...element.querySelectorAll("details[open][id]")].map((details) => details.id);
  element.innerHTML = answer.responseText;
  for (const id of opened) byId(id)?.setAttribute("open", "");
  enhance(element);
}

function showPage(page) {
  const main = byId("main");
  main.replaceChildren(...page.getElementById("main").childNodes);
  document.title = page.title;
  enhance(main);
  main.focus();
  scrollTo(0, 0);
}

function announce(id, text) {
  const status = byId(`${id}-status`);
  if (status.textContent !== text) status.textContent = text;
}

function upload(form, file, feedback) {
  const name = form.querySelector("[data-file-name]");
  if (name) name.value = file.name.slice(0, 200);
  const options = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  const message = say(feedback, "Uploading…");
  return ask("POST", `${form.getAttribute("action")}?${options}`, file, ({ loaded, total }) => {
    message.textContent = loaded < total ? `Uploading… ${Math.floor((100 * loaded) / total)}%` : "Reading the file…";
  });
}

async function submit(form) {
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const feedback = form.querySelector(".feedback") ?? form.appendChild(document.createElement("div"));
  feedback.className = "feedback";
  feedback.replaceChildren();
  form.ariaBusy = "true";
  const file = form.querySelector("input[type=file]")?.files[0];
  const answer = await (file
    ? upload(form, file, feedback)
    : ask("POST", form.getAttribute("action"), new URLSearchParams(new FormData(form))));
  if (answer.status === 204) return location.assign(answer.getResponseHeader("Location"));
  form.ariaBusy = null;
  feedback.replaceChildren();
  if (answer.status !== 200) {
    fill(feedback, answer);
    const [question] = feedback.firstElementChild.dataset.questions?.split(" ") ?? [];
    const input = file && form.elements.namedItem(question);
    if (input) {
      input.closest("details").open = true;
      input.focus();
    }
  } else if (form.dataset.into) fill(byId(form.dataset.into), answer);
  else showPage(parse(answer.responseText));
}

// One request at a time, and an answer is shown only if the form still holds what was sent.
function followChanges(form) {
  const into = byId(form.dataset.liveInto);
  const state = () =>
    JSON.stringify([...form.elements].filter((one) => one.name && !("quiet" in one.dataset)).map((one) => one.value));
  let shown, isRunning;
  async function refresh() {
    if (isRunning) return;
    isRunning = true;
    while (state() !== shown) {
      into.ariaBusy = "true";
      const sent = state();
      await sleep(shown === undefined ? 0 : TYPING_PAUSE_MS);
      if (sent !== state()) continue;
      const answer = await ask("POST", form.dataset.live, new URLSearchParams(new FormData(form)));
      if (sent !== state()) continue;
      fill(into, answer);
      announce(into.id, words(into.querySelector("[data-announce], [role=alert]")));
      shown = sent;
    }
    into.ariaBusy = null;
    isRunning = false;
  }
  form.addEventListener("input", refresh);
  form.addEventListener("reset", () => setTimeout(refresh));
  form.addEventListener("retry", () => ((shown = undefined), refresh()));
  setTimeout(refresh); // After the browser has put back what was typed before a reload.
}

async function poll(region) {
  for (;;) {
    await sleep(POLL_MS);
    const answer = await ask("GET", location.href);
    if (answer.status !== 200) {
      fill(region, answer);
      await sleep(5 * POLL_MS);
      continue;
    }
    const page = parse(answer.responseText);
    const fresh = page.querySelector("[data-poll]");
    if (!fresh) return showPage(page);
    region.replaceChildren(...fresh.childNodes);
    announce(region.id, words(region.querySelector("h2")));
  }
}

function loadPages(region) {
  async function load(query) {
    region.ariaBusy = "true";
    fill(region, await ask("GET", region.dataset.load + query));
    region.ariaBusy = null;
  }
  region.addEventListener("click", async (event) => {
    if (!event.target.matches(".pager a")) return;
    event.preventDefault();
    await load(event.target.search);
    region.focus({ preventScroll: true });
    region.scrollIntoView();
  });
  load("");
}

function followSlider(form) {
  const stops = JSON.parse(form.dataset.stops);
  const slider = form.querySelector("[type=range]");
  function show() {
    const stop = stops[slider.value];
    for (const part of form.querySelectorAll("[data-part]")) part.textContent = stop[part.dataset.part];
    if (form.elements.threshold) form.elements.threshold.value = stop.value;
    slider.ariaValueText = `${stop.threshold}. ${words(byId("meaning"))}`;
  }
  slider.addEventListener("input", show);
  show();
}

function takeDrops(zone) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    zone.addEventListener(type, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop" && event.dataTransfer.files.length === 1) zone.control.files = event.dataTransfer.files;
    });
  }
}

// On a phone each row becomes a block, in which every cell needs its heading.
function labelCells(table) {
  const headings = [...table.tHead.rows[0].cells].map(words);
  for (const cell of table.querySelectorAll("td")) if (words(cell) || cell.children.length) cell.dataset.label = headings[cell.cellIndex];
}

function copyOnClick(button) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(byId(button.dataset.copy));
    // The newer clipboard API is absent without TLS.
    button.textContent = document.execCommand("copy") ? "Copied" : "Now press Ctrl+C";
  });
}

function enhance(root) {
  const behaviours = {
    "[data-live]": followChanges,
    "[data-poll]": poll,
    "[data-load]": loadPages,
    "[data-stops]": followSlider,
    "[data-copy]": copyOnClick,
    ".drop": takeDrops,
    "table.stacks": labelCells,
  };
  for (const [selector, add] of Object.entries(behaviours)) root.querySelectorAll(selector).forEach((one) => add(one));
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  if ("liveOnly" in form.dataset) form.dispatchEvent(new Event("retry"));
  else submit(form);
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
enhance(document);
